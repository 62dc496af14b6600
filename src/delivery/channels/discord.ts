import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { VERSION } from '../../support/version.js';
import type { Message } from '../messages/message.js';
import { type HttpReply, retryAfterOf } from '../net/transport.js';
import type { ChannelType, SendResult } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { errorBodyOf, type Faults, judge } from './common/replies.js';
import { fit, LINK_TEXT } from './common/text.js';

const MAX_CONTENT = 2000;
const SUPPRESS_EMBEDS = 4;
const THREAD_REQUIRED = 220_001;

const DiscordConfig = z.strictObject({
  url: asSecret(HttpUrl, 'The URL of a webhook. For a forum channel, add ?thread_id= and the id of a post.'),
});

const ErrorBody = z.object({ code: z.number().optional(), retry_after: z.number().optional() });

const FAULTS: Faults = {
  401: 'Discord does not accept the webhook URL',
  403: 'the webhook may not post to its Discord channel',
};

/** Inline markup, mentions and links anywhere; headings and lists at the start of a line. */
function escapeMarkdown(text: string): string {
  return text.replaceAll(/[\\*_~`|<>[\]@]|:(?=\/\/)/g, '\\$&').replaceAll(/^( *\d*)([#.-])/gm, '$1\\$2');
}

function contentOf(message: Message): string {
  return fit(message, MAX_CONTENT, ({ title, lines }) =>
    [`**${escapeMarkdown(title)}**`, ...lines.map(escapeMarkdown), `[${LINK_TEXT}](<${message.url}>)`].join(
      '\n',
    ),
  );
}

function resultOf(reply: HttpReply): SendResult {
  // Discord restricts senders that keep calling a deleted webhook.
  if (reply.status === 404)
    return { outcome: 'broken', error: 'HTTP 404: the webhook is gone', stopTrying: true };
  const { code, retry_after } = errorBodyOf(reply, ErrorBody) ?? {};
  if (code === THREAD_REQUIRED)
    return { outcome: 'broken', error: 'A forum channel needs ?thread_id= in the URL' };
  const result = judge(reply, FAULTS, retryAfterOf(retry_after?.toString()));
  const { 'x-ratelimit-remaining': remaining, 'x-ratelimit-reset-after': resetAfter } = reply.headers ?? {};
  return remaining === '0'
    ? { ...result, retryAfterMs: result.retryAfterMs ?? retryAfterOf(resetAfter) }
    : result;
}

export const discord: ChannelType<typeof DiscordConfig> = {
  config: DiscordConfig,
  audience: 'people',
  // Within 5 in 2 s and 30 in a minute.
  rate: { burst: 4, everyMs: 2400 },
  target: hostOf,
  async send(message, config, outside) {
    const url = new URL(config.url);
    // Without this, Discord reports success for a message that it did not save.
    url.searchParams.set('wait', 'true');
    const body = { content: contentOf(message), allowed_mentions: { parse: [] }, flags: SUPPRESS_EMBEDS };
    const headers = { 'user-agent': `DiscordBot (${new URL(message.url).origin}, ${VERSION}) Stillhere` };
    return resultOf(await outside.post({ url: url.href, headers, body: JSON.stringify(body) }));
  },
};
