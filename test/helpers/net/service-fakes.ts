import { z } from 'zod';
import { startReceiver } from '../receiver.js';

const text = (max: number) =>
  z
    .string()
    .min(1)
    .max(max)
    .refine((value) => value.isWellFormed());
const plain = (max: number) =>
  z.object({ type: z.literal('plain_text'), text: text(max), emoji: z.literal(false) });
const keys = { routing_key: z.string().length(32), dedup_key: text(255) };
const run = z.object({
  type: z.literal('TextRun'),
  text: text(28_000).refine((value) => !value.includes('{{')),
});

export const ROUTING_KEY = 'R0123456789abcdefghijklmnopqrstu';
export const BOT_TOKEN = '123:the-Secret_key';

/** What each service documents that it takes, narrowed to what pings nobody and renders no user's markup. */
const SERVICES = {
  pagerduty: {
    path: '/v2/enqueue',
    status: 202,
    maxBytes: 512_000,
    config: (url: string) => ({ url: `${url}/v2/enqueue`, routingKey: ROUTING_KEY }),
    body: z.union([
      z.object({ ...keys, event_action: z.literal('resolve') }),
      z.object({
        ...keys,
        event_action: z.literal('trigger'),
        payload: z.object({
          summary: text(1024),
          source: text(255),
          severity: z.enum(['critical', 'error', 'warning', 'info']),
        }),
      }),
    ]),
  },
  slack: {
    path: '/services/Secret',
    status: 200,
    maxBytes: Infinity,
    config: (url: string) => ({ url: `${url}/services/Secret` }),
    body: z.object({
      text: text(4000).regex(/^([^<>&]|&(lt|gt|amp);)+$/),
      mrkdwn: z.literal(false),
      blocks: z
        .array(
          z.union([
            z.object({ type: z.literal('header'), text: plain(150) }),
            z.object({ type: z.literal('section'), text: plain(3000) }),
            z.object({
              type: z.literal('context'),
              elements: z.tuple([z.object({ text: text(3000), verbatim: z.literal(true) })]),
            }),
          ]),
        )
        .max(50),
    }),
  },
  discord: {
    path: '/api/webhooks/1/Secret?thread_id=7&wait=true',
    status: 200,
    maxBytes: Infinity,
    config: (url: string) => ({ url: `${url}/api/webhooks/1/Secret?thread_id=7` }),
    body: z.object({ content: text(2000), allowed_mentions: z.object({ parse: z.tuple([]) }) }),
  },
  telegram: {
    path: `/bot${BOT_TOKEN}/sendMessage`,
    status: 200,
    maxBytes: Infinity,
    config: (url: string) => ({ url, botToken: BOT_TOKEN, chatId: '-42' }),
    body: z.object({
      chat_id: z.string(),
      parse_mode: z.literal('HTML'),
      text: text(4096).regex(/^(<code>([^<>&]|&(lt|gt|amp);)+<\/code>\n+)+http[^<>]+$/),
    }),
  },
  teams: {
    path: '/invoke?sp=%2Ftriggers&sig=Secret',
    status: 202,
    maxBytes: 28_000,
    config: (url: string) => ({ url: `${url}/invoke?sp=%2Ftriggers&sig=Secret` }),
    body: z.object({
      type: z.literal('message'),
      attachments: z.tuple([
        z.object({
          contentType: z.literal('application/vnd.microsoft.card.adaptive'),
          content: z.object({
            type: z.literal('AdaptiveCard'),
            body: z.array(z.object({ type: z.literal('RichTextBlock'), inlines: z.array(run) })),
          }),
        }),
      ]),
    }),
  },
  apprise: {
    path: '/notify/Secret',
    status: 200,
    maxBytes: Infinity,
    config: (url: string) => ({ url: `${url}/notify/Secret` }),
    body: z.object({
      title: text(250).refine((value) => !/<!|<@\w|@everyone/.test(value)),
      body: text(1024).refine((value) => !/<!|<@\w|@everyone/.test(value)),
      type: z.enum(['info', 'success', 'warning', 'failure']),
      format: z.literal('text'),
    }),
  },
};

export type FakedType = keyof typeof SERVICES;
export const FAKED_TYPES: FakedType[] = ['pagerduty', 'slack', 'discord', 'telegram', 'teams', 'apprise'];

/** A loopback stand-in for a service, and the settings of a channel that sends to it. */
export async function startFake(type: FakedType) {
  const service = SERVICES[type];
  const receiver = await startReceiver();
  receiver.respond = ({ path, body, json }, response) => {
    const isValid = Buffer.byteLength(body) <= service.maxBytes && service.body.safeParse(json).success;
    if (path !== service.path) return response.writeHead(404).end();
    return response.writeHead(isValid ? service.status : 400).end();
  };
  return Object.assign(receiver, { config: service.config(receiver.url) });
}
