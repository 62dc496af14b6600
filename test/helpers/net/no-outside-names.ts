import { promises as dns } from 'node:dns';
import { isIP } from 'node:net';

// Saving a channel looks its host up, and no test may depend on a name server or wait for one.
const { lookup } = dns;
Object.assign(dns, {
  lookup: (host: string, options: object) =>
    isIP(host) || host === 'localhost'
      ? lookup(host, options)
      : Promise.reject(Object.assign(new Error('Tests look up no outside name.'), { code: 'ENOTFOUND' })),
});
