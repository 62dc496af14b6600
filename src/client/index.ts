import { HeartbeatLoop } from './heartbeat-loop.js';
import { type ConnectOptions, type Status, settingsOf } from './options.js';

export type { Clock } from './clock.js';
export { type ErrorCode, StillhereError } from './errors.js';
export type { ConnectOptions, Status } from './options.js';

export interface ConnectedAgent {
  /** Sends the status at once, and again after every reconnect. */
  readonly setStatus: (status: Status) => void;
  /** Stops heartbeats, after up to 2 s for a first one or a status that is unsent. Never rejects. */
  readonly close: () => Promise<void>;
  /** Closes, then tells the server, which removes an ephemeral agent. Takes at most 5 s, and never rejects. */
  readonly goodbye: () => Promise<void>;
}

/**
 * Starts heartbeats in the background, whether or not the server is up. Bad options throw a TypeError
 * here; all later errors go to `onError`.
 */
export function connect(options: ConnectOptions): ConnectedAgent {
  const loop = new HeartbeatLoop(settingsOf(options));
  return {
    setStatus: (status) => loop.setStatus(status),
    close: () => loop.close(),
    goodbye: () => loop.goodbye(),
  };
}
