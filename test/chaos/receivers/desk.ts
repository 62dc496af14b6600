import type { Cluster, Defer } from '../cluster.js';
import { type Arrival, addChannel, startReceiver } from './receiver.js';

interface Content {
  action: 'trigger' | 'resolve';
  dedupKey: string;
  /** A resolve has none of these. */
  summary: string;
  details: string;
  severity: string;
}

export type DeskSend = Content & Arrival;

/** A receiver that stands for PagerDuty, and so gets what is worded for people. */
export function startDesk(name: string, defer: Defer) {
  return startReceiver(name, defer, (body): Content => {
    const { event_action, dedup_key, payload } = JSON.parse(body);
    return {
      action: event_action,
      dedupKey: dedup_key,
      summary: payload?.summary ?? '',
      details: payload?.custom_details.details ?? '',
      severity: payload?.severity ?? '',
    };
  });
}

export type Desk = Awaited<ReturnType<typeof startDesk>>;

export function configOf({ url }: Desk) {
  return { url, routingKey: '0'.repeat(32) };
}

export function subscribeDesk(cluster: Cluster, desk: Desk, selector: object) {
  return addChannel(cluster, { name: desk.name, type: 'pagerduty', config: configOf(desk) }, selector);
}

export function isNotice({ summary }: DeskSend) {
  return /^(Stillhere|The channel) /.test(summary);
}

/** Each incident as the trigger that opened it, and the resolve if one has come. */
export function incidentsOf({ sends }: Pick<Desk, 'sends'>) {
  const incidents = new Map<string, { opening: DeskSend; end?: DeskSend }>();
  for (const send of sends.filter(({ taken }) => taken)) {
    const incident = incidents.get(send.dedupKey);
    if (send.action === 'trigger' && !incident) incidents.set(send.dedupKey, { opening: send });
    if (send.action === 'resolve' && incident) incident.end ??= send;
  }
  return [...incidents.values()];
}

export function hasOpenOutage(desk: Desk) {
  return incidentsOf(desk).some(({ opening, end }) => !end && !isNotice(opening));
}
