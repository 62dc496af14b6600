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
      /** Set if it is certain that the receiver did not take the message, as it is with the two below. */
      isRefusal?: boolean;
      /** Set if the receiver might take another message all the same. */
      mayBeOfMessage?: boolean;
    }
  /** The receiver will not take this one message: it is retried, and others pass it meanwhile. */
  | {
      outcome: 'rejected';
      error: string;
      isTooLarge?: boolean;
      /** Set if it took a part of the message, which is then no refusal. */
      isPartial?: boolean;
    }
  /** A person must fix the channel. It is tried now and then meanwhile, unless the service forbids that. */
  | { outcome: 'broken'; error: string; stopTrying?: boolean }
);

/** One outside service. */
export interface ChannelType<Config extends z.ZodType = z.ZodType> {
  config: Config;
  /** Machines get every episode. People get a few messages for each incident. */
  audience: 'machines' | 'people';
  /** The service's limit: `burst` sends at once, and then one each `everyMs`. */
  rate?: { burst: number; everyMs: number };
  /** Whether the service keeps an incident open until it is resolved. */
  holdsIncidents?: boolean;
  /** How long an incident must stay open there, or nobody is told of it. */
  minOpenMs?(config: z.output<Config>): number;
  /** Sends a thread's latest message again this often, and its last one five more times. */
  repeatMs?: number;
  /** Where it sends, with no secret in it. */
  target(config: z.output<Config>): string;
  /** Settings that the receiver needs, which are returned once, when they are made. */
  revealed?(config: z.output<Config>): { secret: string };
  /** It may throw if the receiver cannot be reached. */
  send(message: Message, config: z.output<Config>, outside: Outside, attempt?: number): Promise<SendResult>;
}
