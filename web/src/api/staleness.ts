import { createContext, useState, useSyncExternalStore } from 'react';
import { everySecond } from '../support/clock.js';
import { isRefusal } from './client.js';
import { queryClient } from './queries.js';

/** Three missed polls. */
const STALE_AFTER_MS = 10_000;

export const StaleContext = createContext(false);

/**
 * When the oldest thing on the screen was last confirmed, if that is too long ago. The summary goes by
 * its age alone, which also catches a request that hangs and a laptop that slept.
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
