export type { ReadStatus as AgentStatus } from './agents/fields.js';
export type { AgentDescriptor, AgentPage, AgentSearch, Discovery } from './library/discovery.js';
export { HeartbeatDriver, type HeartbeatDriverOptions } from './library/heartbeat-driver.js';
export { type Directory, type DirectoryOptions, openDirectory } from './library/open-directory.js';
export type { Presence, PresenceOptions } from './library/presence.js';
export type { Registration, Registry } from './library/registry.js';
export { DEFAULT_STALENESS_WINDOW, UNBOUNDED_STALENESS_WINDOW } from './library/staleness.js';
