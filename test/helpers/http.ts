import { request } from 'undici';

export const ADMIN_TOKEN = 'the-admin-token-for-tests';
export const P = '/api/v1/projects/default';

/** A string or a buffer is sent as it is, and anything else as JSON. */
export async function call(
  method: string,
  url: string,
  body?: unknown,
  headers: Record<string, string> = {},
) {
  const reply = await request(url, {
    method,
    headers: { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
    body: typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
  });
  const text = await reply.body.text();
  const isJson = text !== '' && String(reply.headers['content-type']).includes('json');
  return {
    status: reply.statusCode,
    headers: reply.headers,
    text,
    json: isJson ? JSON.parse(text) : undefined,
  };
}

export function bearer(token: string) {
  return { authorization: `Bearer ${token}` };
}
