import type { LookupAddress } from 'node:dns';
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { Refusal } from '../../support/errors.js';

type Address = ipaddr.IPv4 | ipaddr.IPv6;

/** The clouds' metadata services that are not on a link-local address. */
const METADATA = [
  '100.100.100.200/32', // Alibaba
  '168.63.129.16/32', // Azure
  '192.0.0.192/32', // Oracle
  'fd00:c1::a9fe:a9fe/128', // Oracle
  'fd00:ec2::/32', // AWS
  'fd20:ce::254/128', // Google
  'fd00:42::42/128', // Scaleway
  'fd00:a9fe:a9fe::1/128', // Akamai
].map((range) => ipaddr.parseCIDR(range));

/** IPv6 ranges that stand for an IPv4 address, and the byte at which it starts. */
const CARRIERS = [
  { range: '::ffff:0:0/96', at: 12, local: false }, // mapped
  { range: '64:ff9b::/96', at: 12, local: false }, // NAT64
  { range: '64:ff9b:1::/48', at: 12, local: true }, // a site's own NAT64
  { range: '::ffff:0:0:0/96', at: 12, local: true }, // translated
  { range: '::/96', at: 12, local: true }, // compatible
  { range: '2002::/16', at: 2, local: true }, // 6to4
].map(({ range, at, local }) => ({ range: ipaddr.parseCIDR(range), at, local }));

function isIn(address: Address, range: [Address, number]): boolean {
  return address.kind() === range[0].kind() && address.match(range);
}

/** Whose send it is. */
export interface Sender {
  /** An instance admin saved its settings last. */
  trusted: boolean;
  /** The private addresses, ranges and host names that the operator has opened to every channel. */
  allowed: readonly string[];
}

/** Where a send goes, and by which protocol if a proxy may carry it. */
export interface Route {
  host: string;
  proxied?: 'http' | 'https';
}

const UNLESS = 'unless an instance admin saves the settings, or STILLHERE_ALLOWED_ADDRESSES lists the host';

function withoutZone(address: string): string {
  return address.replace(/%.*/, '');
}

function plainName(host: string): string {
  return host.toLowerCase().replace(/\.$/, '');
}

/** A name is listed only as itself, and an address as itself or by a range. */
function isListed(host: string, allowed: Sender['allowed']): boolean {
  if (!isIP(host)) return allowed.some((entry) => plainName(entry) === plainName(host));
  const address = ipaddr.process(withoutZone(host));
  return allowed.some((entry) =>
    entry.includes('/')
      ? isIn(address, ipaddr.parseCIDR(entry))
      : isIP(entry) !== 0 && ipaddr.process(entry).toString() === address.toString(),
  );
}

/** Why a channel may not connect to this IP address, or undefined if it may. */
export function objectionTo(
  text: string,
  trusted: boolean,
  allowed: Sender['allowed'] = [],
): string | undefined {
  const given = ipaddr.parse(withoutZone(text));
  const carrier = CARRIERS.find(({ range }) => isIn(given, range));
  const address = carrier
    ? ipaddr.fromByteArray(given.toByteArray().slice(carrier.at, carrier.at + 4))
    : given;
  if (address.range() === 'linkLocal' || METADATA.some((range) => isIn(address, range)))
    return 'Refused: link-local and cloud metadata addresses are never sent to';
  if (trusted || (address.range() === 'unicast' && !carrier?.local) || isListed(text, allowed))
    return undefined;
  return `Refused: a loopback or private address is not sent to, ${UNLESS}`;
}

/** Which of a host's addresses a send may use, or why it may not go. Sending, saving and `doctor` all ask this. */
export function judge(
  { host, proxied }: Route,
  answers: LookupAddress[],
  { trusted, allowed }: Sender,
): LookupAddress[] | Refusal {
  const isVouchedFor = trusted || isListed(host, allowed);
  const objections = answers.map(({ address }) => objectionTo(address, isVouchedFor, allowed));
  const usable = answers.filter((_answer, at) => !objections[at]);
  const objection = objections.find(Boolean);
  // A proxy picks among the answers by itself, so all of them must be allowed.
  if (objection && (proxied || usable.length === 0)) return new Refusal('forbidden', objection);
  if (!proxied || isVouchedFor) return usable;
  // The proxy could get another address, and only TLS keeps the request from a server with no certificate for the name.
  if (proxied === 'http')
    return new Refusal('forbidden', `Refused: behind a proxy, http:// is not used, ${UNLESS}`);
  if (answers.length > 0) return usable;
  return new Refusal('unavailable', 'The host name was not found, so its address could not be checked');
}
