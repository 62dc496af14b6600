import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import type { ChannelType } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { type Faults, judge } from './common/replies.js';
import { clip, escapeAngles, fit, LINK_TEXT } from './common/text.js';

const MAX_HEADER = 150;
const MAX_TEXT = 3000;

const SlackConfig = z.strictObject({
  url: asSecret(HttpUrl, 'The URL of an incoming webhook.').refine(
    (url) => !/^https:\/\/hooks\.slack\.com\/(triggers|workflows)\//i.test(url),
    'must be an incoming webhook, not a Workflow Builder trigger',
  ),
});

const BAD_URL = 'Slack does not accept the webhook URL';
const FAULTS: Faults = {
  401: BAD_URL,
  403: 'the webhook was revoked, or may not post to its Slack channel',
  404: 'the webhook or its Slack channel is gone',
  410: 'the Slack channel is archived',
};

/** Slack names these in the body, with no fixed status. */
const DEAD_WEBHOOK = /^(invalid_token|no_service|no_service_id|no_active_hooks|no_team|team_disabled)\s*$/;

function plain(text: string): object {
  return { type: 'plain_text', text, emoji: false };
}

function bodyOf(message: Message): object {
  const details = fit(message, MAX_TEXT, ({ lines }) => lines.join('\n'));
  const link = { type: 'mrkdwn', text: `<${escapeAngles(message.url)}|${LINK_TEXT}>`, verbatim: true };
  return {
    text: fit(message, MAX_TEXT, ({ title }) => escapeAngles(title)),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: [
      { type: 'header', text: plain(clip(message.title, MAX_HEADER)) },
      ...(details ? [{ type: 'section', text: plain(details) }] : []),
      { type: 'context', elements: [link] },
    ],
  };
}

export const slack: ChannelType<typeof SlackConfig> = {
  config: SlackConfig,
  audience: 'people',
  rate: { burst: 1, everyMs: SECOND },
  target: hostOf,
  async send(message, { url }, outside) {
    const reply = await outside.post({ url, body: JSON.stringify(bodyOf(message)) });
    const isDead = DEAD_WEBHOOK.test(reply.text ?? '');
    return judge(reply, isDead ? { [reply.status]: BAD_URL, ...FAULTS } : FAULTS);
  },
};
