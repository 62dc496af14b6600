import type { ChannelType } from './channel-type.js';
import { webhook } from './webhook.js';

export const CHANNEL_TYPES: Record<string, ChannelType> = { webhook };
