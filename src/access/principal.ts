import { hashSecret } from './secrets.js';

/** Who is making a request. */
export interface Principal {
  /** How the audit log names them. */
  actor: string;
  instanceAdmin: boolean;
}

export interface AdminToken {
  actor: string;
  token: string;
}

/** Recognises the instance admins' bearer tokens. Comparing hashes leaks nothing through timing. */
export function adminAuthenticator(tokens: AdminToken[]): (token: string) => Principal | undefined {
  const principals = new Map(
    tokens.map(({ actor, token }) => [hashSecret(token), { actor, instanceAdmin: true }]),
  );
  return (token) => principals.get(hashSecret(token));
}
