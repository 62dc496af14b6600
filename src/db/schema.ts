import type { AccessTables } from './tables/access.js';
import type { AuditTables } from './tables/audit.js';
import type { AutomationTables } from './tables/automation.js';
import type { DetectionTables } from './tables/detection.js';
import type { DirectoryTables } from './tables/directory.js';
import type { NotificationTables } from './tables/notification.js';
import type { OutboxTables } from './tables/outbox.js';

export * from './json.js';
export * from './tables/access.js';
export * from './tables/audit.js';
export * from './tables/automation.js';
export * from './tables/detection.js';
export * from './tables/directory.js';
export * from './tables/notification.js';
export * from './tables/outbox.js';

/**
 * Times are milliseconds since 1970 by the database's clock, except those marked "steady"
 * (see `steady-time.ts`). Tables that a host application might also have carry a prefix.
 */
export interface Schema
  extends DirectoryTables,
    AuditTables,
    AccessTables,
    DetectionTables,
    OutboxTables,
    NotificationTables,
    AutomationTables {
  stillhere_format: { version: number };
}
