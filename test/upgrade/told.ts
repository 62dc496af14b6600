import type { Received } from '../helpers/receiver.js';

/** What a webhook or a rule's hook was sent about each agent, in order. */
export function eventsByAgent(requests: Received[]) {
  const events: Record<string, string[]> = {};
  for (const { json } of requests)
    for (const { agentId } of json.data.episodes) (events[agentId] ??= []).push(json.type);
  return events;
}

/** What PagerDuty was sent under each dedup key, in order. */
export function actionsByKey(requests: Received[]) {
  const actions: Record<string, string[]> = {};
  for (const { json } of requests) (actions[json.dedup_key] ??= []).push(json.event_action);
  return actions;
}

/** The ids of the episodes that a webhook was told of in events of one type. */
export function episodeIds(requests: Received[], type: string) {
  return new Set(
    requests
      .filter(({ json }) => json.type === type)
      .flatMap(({ json }) => json.data.episodes.map(({ id }) => id)),
  );
}
