import { promises as dns, type LookupAddress, lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildConnector } from 'undici';
import { Refusal } from '../../support/errors.js';
import { SECOND } from '../../support/time.js';
import { objectionTo } from './address-rule.js';

/** Where all traffic leaves through a proxy, a lookup of an outside name may never be answered. */
const PROXIED_LOOKUP_MS = 3 * SECOND;

/** Node connects to a literal address without a lookup, so it needs a check of its own. */
export function refusalOfLiteral(host: string, trusted: boolean): Refusal | undefined {
  const objection = isIP(host) ? objectionTo(host, trusted) : undefined;
  return objection ? new Refusal('forbidden', objection) : undefined;
}

function firstRefusal(answers: LookupAddress[], trusted: boolean): Refusal | undefined {
  return answers.map(({ address }) => refusalOfLiteral(address, trusted)).find(Boolean);
}

/** Gives a socket only the answers that are allowed, so a name cannot change between check and use. */
export function guardedLookup(trusted: boolean): LookupFunction {
  return (host, options, callback) =>
    lookup(host, { ...options, all: true }, (error, answers) => {
      if (error) return callback(error, []);
      const allowed = answers.filter(({ address }) => !objectionTo(address, trusted));
      const [first] = allowed;
      if (!first) return callback(firstRefusal(answers, trusted) ?? null, []);
      return options.all ? callback(null, allowed) : callback(null, first.address, first.family);
    });
}

export function guardedConnector(trusted: boolean): buildConnector.connector {
  const connect = buildConnector({ lookup: guardedLookup(trusted) });
  return (options, callback) => {
    const refusal = refusalOfLiteral(options.hostname, trusted);
    if (refusal) callback(refusal, null);
    else connect(options, callback);
  };
}

/**
 * Checks the name beforehand, because a proxy does its own lookup. The proxy could get another address, but TLS
 * then keeps the request from any server that has no certificate for the name.
 */
export async function guardProxied({ hostname, protocol }: URL, trusted: boolean): Promise<void> {
  const answers = await Promise.race([
    dns.lookup(hostname.replace(/^\[|\]$/g, ''), { all: true }).catch(() => []),
    sleep(PROXIED_LOOKUP_MS, [], { ref: false }),
  ]);
  const refusal = firstRefusal(answers, trusted);
  if (refusal) throw refusal;
  if (trusted) return;
  if (protocol !== 'https:')
    throw new Refusal(
      'forbidden',
      'Refused: behind a proxy, only a channel that an instance admin saved may use http://',
    );
  if (answers.length === 0)
    throw new Refusal('unavailable', 'The host name was not found, so its address could not be checked');
}
