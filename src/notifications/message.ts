import type { Notice } from '../db/schema.js';
import type { Episode } from '../detection/episodes.js';

/** What one request says. It is stored before the first send, so every retry says the same. */
export interface Message {
  /** The receiver's key for dropping a repeat. */
  key: string;
  event: string;
  /** When the first of its events happened. */
  timestamp: string;
  project: string;
  episodes: Episode[];
  notice: Notice | null;
}
