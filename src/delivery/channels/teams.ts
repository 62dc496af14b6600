import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Words } from '../messages/message.js';
import type { ChannelType } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { type Faults, judge } from './common/replies.js';
import { byteSize, fit, LINK_TEXT, ZERO_WIDTH_SPACE } from './common/text.js';

/** The limit is "about 28 KB", and a card that passes it is dropped after the request was accepted. */
const MAX_BYTES = 20_000;

const TeamsConfig = z.strictObject({
  url: asSecret(HttpUrl, 'The URL of a Workflows webhook that anyone may trigger.'),
});

const BAD_URL = 'the workflow does not accept the URL, or is not open to anyone';
const FAULTS: Faults = {
  401: BAD_URL,
  403: BAD_URL,
  404: 'the workflow is gone',
};

/** A TextRun renders no Markdown, but may still expand {{DATE(…)}}. */
function paragraph(text: string, style: object = {}): object {
  const literal = text.replaceAll(/\{(?=\{)/g, `{${ZERO_WIDTH_SPACE}`);
  return { type: 'RichTextBlock', inlines: [{ type: 'TextRun', text: literal, ...style }] };
}

function bodyOf({ title, lines }: Words, url: string): string {
  const content = {
    $schema: 'http://adaptivecards.io/schemas/adaptive-card.json',
    type: 'AdaptiveCard',
    version: '1.2',
    body: [
      paragraph(title, { weight: 'Bolder', size: 'Medium' }),
      ...lines.filter(Boolean).map((line) => paragraph(line)),
    ],
    actions: [{ type: 'Action.OpenUrl', title: LINK_TEXT, url }],
  };
  return JSON.stringify({
    type: 'message',
    attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', contentUrl: null, content }],
  });
}

export const teams: ChannelType<typeof TeamsConfig> = {
  config: TeamsConfig,
  audience: 'people',
  // The Flow bot posts 25 in 5 minutes, and its throttling is not reported back.
  rate: { burst: 5, everyMs: 15 * SECOND },
  target: hostOf,
  async send(message, { url }, outside) {
    const body = fit(message, MAX_BYTES, (words) => bodyOf(words, message.url), byteSize);
    const reply = await outside.post({ url, body });
    // Any other 400 may be about this one card.
    const isOff = /not ?enabled|disabled|suspended/i.test(reply.text ?? '');
    return judge(reply, isOff ? { ...FAULTS, 400: 'the workflow is turned off' } : FAULTS);
  },
};
