import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import { type HttpReply, retryAfterOf } from '../net/transport.js';
import type { ChannelType, SendResult } from './common/channel-type.js';
import { asSecret, endpointAt, hostOf, wholeNumber } from './common/fields.js';
import { errorBodyOf, type Faults, judge } from './common/replies.js';
import { escapeAngles, fit } from './common/text.js';

const MAX_TEXT = 4096;
const BAD_CHAT = 'must be a number such as -1001234567890, or @channelname';

const TelegramConfig = z.strictObject({
  botToken: asSecret(
    z
      .string()
      .trim()
      .regex(/^\d{1,20}:[\w-]{1,200}$/, 'must be digits, a colon and a key, as BotFather gives it'),
    "The bot's token, from BotFather.",
  ),
  chatId: z
    .union([z.string().trim(), z.int()], BAD_CHAT)
    .transform(String)
    .pipe(z.string().regex(/^(-?\d{1,20}|@\w{1,64})$/, BAD_CHAT))
    .describe("The chat's number, or @channelname."),
  topicId: wholeNumber(2 ** 31 - 1)
    .optional()
    .describe('A topic of a forum group.'),
  url: HttpUrl.default('https://api.telegram.org').describe('The Bot API server.'),
});

const ErrorBody = z.object({
  description: z.string().optional(),
  parameters: z
    .object({ retry_after: z.number().optional(), migrate_to_chat_id: z.int().optional() })
    .optional(),
});

const BAD_TOKEN = 'Telegram does not accept botToken';
const FAULTS: Faults = {
  400: 'the bot cannot write to the chat; check chatId, topicId and its rights there',
  401: BAD_TOKEN,
  403: 'the bot was blocked, or is not in the chat',
  404: BAD_TOKEN,
};

/** Only inside `code` does an @name, a /command or a URL stay text. */
function textOf(message: Message): string {
  return fit(message, MAX_TEXT, ({ title, lines }) => {
    const spans = [title, ...lines].map((line) => line && `<code>${escapeAngles(line)}</code>`);
    return [...spans, escapeAngles(message.url)].join('\n');
  });
}

function resultOf(reply: HttpReply): SendResult {
  const { description = '', parameters } = errorBodyOf(reply, ErrorBody) ?? {};
  if (parameters?.migrate_to_chat_id !== undefined) {
    const moved = { chatId: String(parameters.migrate_to_chat_id) };
    return { outcome: 'unavailable', error: 'The group has a new chatId, which is used from now on', moved };
  }
  const isAboutTheText = /too long|entities/i.test(description);
  const result = judge(
    reply,
    isAboutTheText ? {} : FAULTS,
    retryAfterOf(parameters?.retry_after?.toString()),
  );
  // A chat takes one message a second.
  return { ...result, retryAfterMs: result.retryAfterMs ?? SECOND };
}

export const telegram: ChannelType<typeof TelegramConfig> = {
  config: TelegramConfig,
  audience: 'people',
  // A group takes 20 in a minute.
  rate: { burst: 5, everyMs: 4 * SECOND },
  target: hostOf,
  async send(message, { url, botToken, chatId, topicId }, outside) {
    const body = JSON.stringify({
      chat_id: chatId,
      message_thread_id: topicId,
      text: textOf(message),
      parse_mode: 'HTML',
      link_preview_options: { is_disabled: true },
    });
    return resultOf(await outside.post({ url: endpointAt(url, `/bot${botToken}/sendMessage`), body }));
  },
};
