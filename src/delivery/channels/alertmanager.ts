import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { formatLabels } from '../../support/format.js';
import { DAY, MINUTE, SECOND, toIso, toMs } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import type { ChannelType } from './common/channel-type.js';
import { asSecret, endpointAt, hostOf, wholeNumber } from './common/fields.js';
import { type Faults, judge } from './common/replies.js';

/** An alert resolves by itself after this, so it is how long Stillhere can be down with no false recovery. */
const FIRING_MS = DAY;
/** Longer than the usual `group_wait`, within which a resolved alert notifies nobody. */
const NOTICE_MS = 10 * MINUTE;

const DEFAULT_GROUP_WAIT_SECONDS = 30;
const FLUSH_SLACK_MS = 5 * SECOND;

const AlertmanagerConfig = z.strictObject({
  url: asSecret(
    HttpUrl,
    'One Alertmanager, such as http://alertmanager:9093. It may hold a user name and password.',
  ),
  groupWaitSeconds: wholeNumber(3600)
    .optional()
    .describe('No alert is resolved sooner than this, since nobody would hear of it. 30 by default.'),
});

const BAD_LOGIN = 'Alertmanager does not accept the user name and password in the URL';
const FAULTS: Faults = { 401: BAD_LOGIN, 403: BAD_LOGIN };

/** The labels are the alert's identity, so nothing that can change is among them. */
function labelsOf({ thread, project, severity, event, key }: Message): Record<string, string> {
  return thread && !thread.noticeEvent
    ? { alertname: 'StillhereAgentDown', project, severity, incident: thread.key }
    : {
        alertname: 'StillhereNotice',
        project,
        severity,
        event: thread?.noticeEvent ?? event,
        notice: thread?.key ?? key,
      };
}

/** Alertmanager compares these with its own clock, and ignores a resolution that lies in its future. */
function timesOf({ thread, timestamp }: Message): { startsAt: string; endsAt: string } {
  const now = Date.now();
  const start = Math.min(Date.parse(thread?.startedAt ?? timestamp), now);
  const end =
    thread?.position === 'last'
      ? Math.max(start, Math.min(Date.parse(timestamp), now))
      : now + (thread ? FIRING_MS : NOTICE_MS);
  return { startsAt: toIso(start), endsAt: toIso(end) };
}

export const alertmanager: ChannelType<typeof AlertmanagerConfig> = {
  config: AlertmanagerConfig,
  audience: 'people',
  holdsIncidents: true,
  minOpenMs: ({ groupWaitSeconds = DEFAULT_GROUP_WAIT_SECONDS }) => toMs(groupWaitSeconds) + FLUSH_SLACK_MS,
  // Alertmanager forgets its alerts when it restarts.
  repeatMs: MINUTE,
  target: hostOf,
  async send(message, { url }, outside) {
    const { title, lines, thread } = message;
    const alert = {
      labels: labelsOf(message),
      annotations: {
        summary: title,
        description: lines.join('\n'),
        labels: formatLabels(thread?.labels ?? {}),
      },
      ...timesOf(message),
      generatorURL: message.url,
    };
    return judge(
      await outside.post({ url: endpointAt(url, '/api/v2/alerts'), body: JSON.stringify([alert]) }),
      FAULTS,
    );
  },
};
