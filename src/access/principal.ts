import { z } from 'zod';
import { ROLES, type Role as RoleName } from '../db/schema.js';

export const Role = z.enum(ROLES);

/** Who is making a request. */
export interface Principal {
  /** How the audit log names them. */
  actor: string;
  instanceAdmin: boolean;
  roles: ReadonlyMap<string, RoleName>;
  /** Set for a person who is logged in. */
  user?: { id: string; username: string };
}

export function roleIn({ instanceAdmin, roles }: Principal, project: string): RoleName | undefined {
  return instanceAdmin ? 'admin' : roles.get(project);
}

export function isAtLeast(role: RoleName | undefined, needed: RoleName): boolean {
  return role !== undefined && ROLES.indexOf(role) >= ROLES.indexOf(needed);
}

/** A bearer token from the server's own settings. */
export interface AdminToken {
  actor: string;
  token: string;
}
