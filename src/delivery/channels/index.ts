import { alertmanager } from './alertmanager.js';
import { apprise } from './apprise.js';
import type { ChannelType } from './common/channel-type.js';
import { discord } from './discord.js';
import { email } from './email.js';
import { ntfy } from './ntfy.js';
import { pagerduty } from './pagerduty.js';
import { slack } from './slack.js';
import { teams } from './teams.js';
import { telegram } from './telegram.js';
import { webhook } from './webhook.js';

export const CHANNEL_TYPES: Record<string, ChannelType> = {
  webhook,
  pagerduty,
  slack,
  discord,
  telegram,
  teams,
  email,
  ntfy,
  alertmanager,
  apprise,
};
