import { type Desk, type DeskSend, incidentsOf, isNotice } from '../receivers/desk.js';
import type { Evidence, Received } from './evidence.js';

/** A trigger after the resolve opens the incident again. Only a repeat that a crash explains is excused. */
function judgeClosing(desk: Received<Desk>, crashes: number) {
  const { name, sends } = desk;
  return incidentsOf(desk).flatMap(({ opening, end }) => {
    if (!end) return `${name} was left with "${opening.summary}" open`;
    const triggers = sends.filter(
      (send) => send.taken && send.action === 'trigger' && send.dedupKey === end.dedupKey,
    );
    const isRepeat = (send: DeskSend) =>
      crashes > 0 && triggers.find(({ body }) => body === send.body) !== send;
    const reopens = (send: DeskSend) => sends.indexOf(send) > sends.indexOf(end) && !isRepeat(send);
    return triggers.some(reopens) ? `${name} had "${opening.summary}" opened again` : [];
  });
}

/** Each trouble is one incident that names it, or one at each severity if it was unconfirmed at first. */
function judgeIncidents(desk: Received<Desk>, { troubles }: Evidence) {
  const { name } = desk;
  const own = troubles.filter((trouble) => trouble.desk === name);
  if (own.length === 0) return [];
  const breaches: string[] = [];
  const unexplained = new Set(incidentsOf(desk).filter(({ opening }) => !isNotice(opening)));
  for (const { agentId, from, to } of own) {
    const incidents = [...unexplained].filter(({ opening }) => from <= opening.at && opening.at <= to);
    const severities = new Set(incidents.map(({ opening }) => opening.severity));
    if (incidents.length === 0 || incidents.length > severities.size)
      breaches.push(`${name} got ${incidents.length} incidents for one outage of ${agentId}`);
    for (const incident of incidents) {
      const { summary, details } = incident.opening;
      unexplained.delete(incident);
      if (!`${summary}\n${details}`.includes(agentId.replace('pool:', 'Pool ')))
        breaches.push(`${name} got "${summary}", which does not name ${agentId}`);
      if (incident.end && incident.end.at < to)
        breaches.push(`${name} had "${summary}" resolved while it was down`);
    }
  }
  return [
    ...breaches,
    ...[...unexplained].map(({ opening }) => `${name} got "${opening.summary}" with no cause`),
  ];
}

export function judgeDesk(desk: Received<Desk>, evidence: Evidence) {
  return [...judgeClosing(desk, evidence.crashes), ...judgeIncidents(desk, evidence)];
}
