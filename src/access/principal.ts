import { z } from 'zod';

/** Each may do what those before it may. */
const ROLES = ['viewer', 'operator', 'admin'] as const;

export const Role = z.enum(ROLES);
export type Role = z.output<typeof Role>;

/** Who is making a request. */
export interface Principal {
  /** How the audit log names them. */
  actor: string;
  instanceAdmin: boolean;
  roles: ReadonlyMap<string, Role>;
  /** Set for a person who is logged in. */
  user?: { id: string; username: string };
}

export function roleIn({ instanceAdmin, roles }: Principal, project: string): Role | undefined {
  return instanceAdmin ? 'admin' : roles.get(project);
}

export function isAtLeast(role: Role | undefined, needed: Role): boolean {
  return role !== undefined && ROLES.indexOf(role) >= ROLES.indexOf(needed);
}

/** A bearer token from the server's own settings. */
export interface AdminToken {
  actor: string;
  token: string;
}
