import type { z } from 'zod';
import type { Message } from '../message.js';
import type { Transport } from '../transport.js';

export type SendResult =
  | { outcome: 'delivered' }
  /** The receiver is down or busy: the whole channel waits, so that order is kept. */
  | { outcome: 'unavailable'; error: string; retryAfterMs?: number }
  /** The receiver will not take this one message: it is retried, and others pass it meanwhile. */
  | { outcome: 'rejected'; error: string };

/** One outside service. */
export interface ChannelType<Config extends z.ZodType = z.ZodType> {
  config: Config;
  /** Where it sends, with no secret in it. */
  target(config: z.output<Config>): string;
  /** Settings that the receiver needs, which are returned once, when they are made. */
  revealed?(config: z.output<Config>): { secret: string };
  /** It may throw if the receiver cannot be reached. */
  send(message: Message, config: z.output<Config>, transport: Transport): Promise<SendResult>;
}
