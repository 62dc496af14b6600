import { z } from 'zod';
import { HttpUrl, line } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Severity } from '../tables.js';
import type { ChannelType, SendResult } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { type Faults, judge } from './common/replies.js';
import { clip, fit, ZERO_WIDTH_SPACE } from './common/text.js';

/** Apprise states no limit. These are within those of most destinations. */
const MAX_TITLE = 250;
const MAX_BODY = 1000;
const PARTIAL_FAILURE_ATTEMPTS = 4;

const TYPES: Record<Severity, string> = {
  critical: 'failure',
  error: 'failure',
  warning: 'warning',
  info: 'info',
};

const AppriseConfig = z.strictObject({
  url: asSecret(HttpUrl, 'An Apprise API URL that ends in /notify/KEY, or in /notify/ when urls is set.'),
  tag: line(200).optional().describe('Sends only to the saved destinations with this tag.'),
  urls: asSecret(
    line(4096).optional(),
    'Apprise URLs to send to, separated by commas, in place of saved ones.',
  ),
});

const BAD_LOGIN = 'Apprise denies access';
const FAULTS: Faults = {
  204: 'Apprise has no destination for this key, so nothing was sent',
  400: 'Apprise refused the request; check tag and urls',
  401: BAD_LOGIN,
  403: BAD_LOGIN,
  406: "the Apprise server's rules forbid the request",
};

/** Apprise passes text on to chat services as it is. A name such as celery@host is left alone. */
function disarmMentions(text: string): string {
  return text.replaceAll(/(?<!\w)@|@(?=everyone|here|room)|<(?=[!#])/gi, `$&${ZERO_WIDTH_SPACE}`);
}

/** Each retry repeats the message at the destinations that work, so there are only a few quick ones. */
function partialFailure(attempt: number): SendResult {
  const error = 'HTTP 424: Apprise could not reach at least one destination';
  return attempt < PARTIAL_FAILURE_ATTEMPTS
    ? { outcome: 'unavailable', error, retryAfterMs: 45 * SECOND }
    : { outcome: 'broken', error };
}

export const apprise: ChannelType<typeof AppriseConfig> = {
  config: AppriseConfig,
  audience: 'people',
  rate: { burst: 5, everyMs: 2 * SECOND },
  target: hostOf,
  async send(message, { url, tag, urls }, outside, attempt = 1) {
    const body = JSON.stringify({
      title: clip(disarmMentions(message.title), MAX_TITLE),
      body: fit(message, MAX_BODY, ({ lines }) => [...lines.map(disarmMentions), message.url].join('\n')),
      type: message.thread?.position === 'last' ? 'success' : TYPES[message.severity],
      format: 'text',
      ...(tag && { tag }),
      ...(urls && { urls }),
    });
    const reply = await outside.post({ url, headers: { accept: 'application/json' }, body });
    return reply.status === 424 ? partialFailure(attempt) : judge(reply, FAULTS);
  },
};
