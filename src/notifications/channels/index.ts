import type { ChannelType } from './channel-type.js';
import { pagerduty } from './pagerduty.js';
import { slack } from './slack.js';
import { webhook } from './webhook.js';

export const CHANNEL_TYPES: Record<string, ChannelType> = { webhook, pagerduty, slack };
