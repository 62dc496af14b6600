import dns from 'node:dns';
import { syncBuiltinESMExports } from 'node:module';

// In a process that loads this first, `distant.test` is the loopback address, with a second address that refuses.
// Its handshake seems slow, because the process stands still until after Node's own 250 ms.
const { lookup } = dns;
const ADDRESSES = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];
dns.lookup = (host, options, callback) => {
  if (host !== 'distant.test') return lookup(host, options, callback);
  return setImmediate(() => {
    callback(null, ADDRESSES);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  });
};
syncBuiltinESMExports();
