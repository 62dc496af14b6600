import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import serveFiles from '@fastify/static';
import type { Api, Uses } from './api.js';

/** The same folder whether this file runs from `src` or from `dist`. */
const WEB = new URL('../../dist/web/', import.meta.url);

const PAGES = ['/', '/login', '/join', '/account', '/p/*'];

const HEADERS = {
  'content-security-policy':
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-opener-policy': 'same-origin',
};

export async function serveDashboard(api: Api, { publicUrl }: Uses<'publicUrl'>): Promise<void> {
  api.addHook('onRequest', (_request, reply, done) => {
    reply.headers(HEADERS);
    done();
  });
  await api.register(serveFiles, {
    root: fileURLToPath(new URL('assets/', WEB)),
    prefix: '/assets/',
    immutable: true,
    maxAge: '365d',
    preCompressed: true,
  });
  for (const path of PAGES) {
    api.get(path, { schema: { hide: true } }, async (_request, reply) => {
      const base = new URL(`${publicUrl()}/`).pathname.replaceAll('&', '&amp;');
      const page = await readFile(new URL('index.html', WEB), 'utf8');
      return reply
        .type('text/html; charset=utf-8')
        .header('cache-control', 'no-cache')
        .send(page.replace('<base href="/"', () => `<base href="${base}"`));
    });
  }
}
