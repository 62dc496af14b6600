import { promises as dns, type LookupAddress, lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import { buildConnector } from 'undici';
import { type Clock, systemClock } from '../../support/async/clock.js';
import { Refusal } from '../../support/errors.js';
import { SECOND } from '../../support/time.js';
import { judge, type Route, type Sender } from './address-rule.js';

/** Where all traffic leaves through a proxy, a lookup of an outside name may never be answered. */
const LOOKUP_PATIENCE_MS = 3 * SECOND;

/** An empty text means none. */
export interface ProxySettings {
  httpProxy: string;
  httpsProxy: string;
  noProxy: string;
}

export function routeTo({ hostname, protocol }: URL, { httpProxy, httpsProxy }: ProxySettings): Route {
  const host = hostname.replace(/^\[|\]$/g, '');
  if (protocol === 'https:') return httpsProxy || httpProxy ? { host, proxied: 'https' } : { host };
  return httpProxy ? { host, proxied: 'http' } : { host };
}

/** Gives no addresses for a name that is not found, and undefined if no answer comes in time. */
export function lookUp(host: string, clock: Clock): Promise<LookupAddress[] | undefined> {
  if (isIP(host)) return Promise.resolve([{ address: host, family: isIP(host) }]);
  return new Promise((resolve) => {
    const cancel = clock.after(LOOKUP_PATIENCE_MS, () => resolve(undefined));
    void dns
      .lookup(host, { all: true })
      .then(resolve, () => resolve([]))
      .finally(cancel);
  });
}

/** Node connects to a literal address without a lookup, so it needs a check of its own. */
export function refusalOfLiteral(host: string, sender: Sender): Refusal | undefined {
  const verdict = isIP(host) && judge({ host }, [{ address: host, family: isIP(host) }], sender);
  return verdict instanceof Refusal ? verdict : undefined;
}

/** Gives a socket only the answers that are allowed, so a name cannot change between check and use. */
export function guardedLookup(sender: Sender): LookupFunction {
  return (host, options, callback) =>
    lookup(host, { ...options, all: true }, (error, answers) => {
      if (error) return callback(error, []);
      const verdict = judge({ host }, answers, sender);
      if (verdict instanceof Refusal) return callback(verdict, []);
      const [first] = verdict;
      return first && !options.all ? callback(null, first.address, first.family) : callback(null, verdict);
    });
}

export function guardedConnector(sender: Sender): buildConnector.connector {
  // A channel sends one request at a time, so HTTP/2 would gain nothing and add its own ways to fail.
  const connect = buildConnector({ lookup: guardedLookup(sender), allowH2: false });
  return (options, callback) => {
    const refusal = refusalOfLiteral(options.hostname, sender);
    if (refusal) callback(refusal, null);
    else connect(options, callback);
  };
}

/** Checks the name beforehand, because a proxy does its own lookup. */
export async function guardProxied(route: Route, sender: Sender): Promise<void> {
  const verdict = judge(route, (await lookUp(route.host, systemClock)) ?? [], sender);
  if (verdict instanceof Refusal) throw verdict;
}
