import ipaddr from 'ipaddr.js';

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

/** Why a channel may not connect to this IP address, or undefined if it may. */
export function objectionTo(text: string, trusted: boolean): string | undefined {
  const given = ipaddr.parse(text.replace(/%.*/, ''));
  const carrier = CARRIERS.find(({ range }) => isIn(given, range));
  const address = carrier
    ? ipaddr.fromByteArray(given.toByteArray().slice(carrier.at, carrier.at + 4))
    : given;
  if (address.range() === 'linkLocal' || METADATA.some((range) => isIn(address, range)))
    return 'Refused: link-local and cloud metadata addresses are never sent to';
  if (trusted || (address.range() === 'unicast' && !carrier?.local)) return undefined;
  return 'Refused: only a channel that an instance admin saved may send to a loopback or private address';
}
