import { createContext, useState, useSyncExternalStore } from 'react';
import { everySecond } from '../support/clock.js';
import { isRefusal } from './client.js';
import { queryClient } from './queries.js';

/** A page is stale after three missed polls. */
const STALE_AFTER_MS = 10_000;

export const StaleContext = createContext(false);

/**
 * The time of the oldest data on the screen if the page is stale, and otherwise undefined. The summary
 * is judged by its age rather than by errors, which also catches a hung request and a laptop that slept.
 */
export function useStaleSince(summaryUpdatedAt: number): number | undefined {
  const [openedAt] = useState(Date.now);
  return useSyncExternalStore(everySecond, () => {
    const failing = queryClient
      .getQueryCache()
      .findAll({ type: 'active' })
      .filter(({ state }) => state.data && state.error && !isRefusal(state.error));
    const since = Math.min(summaryUpdatedAt || openedAt, ...failing.map(({ state }) => state.dataUpdatedAt));
    return Math.abs(Date.now() - since) > STALE_AFTER_MS ? since : undefined;
  });
}
