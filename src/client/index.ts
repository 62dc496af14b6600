import { Heart } from './heart.js';
import { type ConnectOptions, type Status, settingsOf } from './options.js';

export type { Clock } from './clock.js';
export { type ErrorCode, StillhereError } from './errors.js';
export type { ConnectOptions, Status } from './options.js';

export interface ConnectedAgent {
  /** Tells the server at once, and again after every reconnect. */
  readonly setStatus: (status: Status) => void;
  /** Stops beating, after up to 2 s for a first beat or a status that is still unsent. Never rejects. */
  readonly close: () => Promise<void>;
  /** Closes, then tells the server, which removes an ephemeral agent. Takes at most 5 s, and never rejects. */
  readonly goodbye: () => Promise<void>;
}

/**
 * Starts beating in the background, whether or not the server is up. Bad options throw a TypeError
 * here; all later trouble goes to `onError`.
 */
export function connect(options: ConnectOptions): ConnectedAgent {
  const heart = new Heart(settingsOf(options));
  return {
    setStatus: (status) => heart.setStatus(status),
    close: () => heart.close(),
    goodbye: () => heart.goodbye(),
  };
}
