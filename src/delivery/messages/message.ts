import type { Labels } from '../../agents/labels.js';
import type { Notice } from '../../db/schema.js';
import type { Severity } from '../tables.js';

/** A message's place in the story of one incident, or of one standing notice. */
export interface Thread {
  /** The same in every message about the incident. Letters, digits and "_" only. */
  key: string;
  /** `first` opens it, and `last` says that every agent is back. */
  position: 'first' | 'update' | 'last';
  /** The first message's title. */
  subject: string;
  /** For a notice, the event that opened it. */
  noticeEvent?: string;
  /** When the incident was confirmed. */
  startedAt: string;
  /** What its agents have in common. It can change from one message to the next. */
  labels: Labels;
}

/** What one request says. It is stored before the first send, so every retry says the same. */
export interface Message {
  /** The receiver's key for dropping a repeat. */
  key: string;
  event: string;
  severity: Severity;
  /** When the first of its events happened. */
  timestamp: string;
  project: string;
  /** Plain text for people, which holds users' own text: escape it. */
  title: string;
  lines: string[];
  /** The page in the dashboard. */
  url: string;
  /** For people. Null on a message that nothing follows, such as a test or a catch-up. */
  thread: Thread | null;
  /** For machines: each as the API shows it, with its `url`. */
  episodes: object[];
  data: Notice['data'];
}

/** What people read. */
export interface Words {
  title: string;
  lines: string[];
}
