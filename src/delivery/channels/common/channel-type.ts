import type { z } from 'zod';
import type { Message } from '../../messages/message.js';
import type { Outside } from '../../net/transport.js';

/** An error is shown to users and logged, so it holds no secret. */
export type SendResult = {
  /** The least wait before the channel's next send. */
  retryAfterMs?: number;
} & (
  | { outcome: 'delivered' }
  /** The receiver is down or busy: the whole channel waits, so that order is kept. */
  | {
      outcome: 'unavailable';
      error: string /** Settings that the service says have moved. */;
      moved?: object;
    }
  /** The receiver will not take this one message: it is retried, and others pass it meanwhile. */
  | { outcome: 'rejected'; error: string }
  /** A person must fix the channel. It is tried hourly meanwhile, unless the service forbids that. */
  | { outcome: 'broken'; error: string; stopTrying?: boolean }
);

/** One outside service. */
export interface ChannelType<Config extends z.ZodType = z.ZodType> {
  config: Config;
  /** Machines get every episode. People get a few messages for each incident. */
  audience: 'machines' | 'people';
  /** The service's limit: `burst` sends at once, and then one each `everyMs`. */
  rate?: { burst: number; everyMs: number };
  /** Sends a thread's latest message again this often, and its last one five more times. */
  repeatMs?: number;
  /** Where it sends, with no secret in it. */
  target(config: z.output<Config>): string;
  /** Settings that the receiver needs, which are returned once, when they are made. */
  revealed?(config: z.output<Config>): { secret: string };
  /** It may throw if the receiver cannot be reached. */
  send(message: Message, config: z.output<Config>, outside: Outside, attempt?: number): Promise<SendResult>;
}
