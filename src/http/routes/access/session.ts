import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { checkLogin } from '../../../access/login.js';
import { OneTimeLink, redeemLink, requireLink, toOneTimeLink } from '../../../access/one-time-links.js';
import { GivenPassword, hashPassword, NewPassword } from '../../../access/passwords.js';
import { type Principal, Role, roleIn } from '../../../access/principal.js';
import { endSession, principalOfUser, startSession } from '../../../access/sessions.js';
import {
  actorOf,
  requireSamePassword,
  requireUser,
  setPassword,
  Username,
  type UserRow,
} from '../../../access/users.js';
import type { Transaction } from '../../../db/database.js';
import { Refusal } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, NoContent } from '../../api.js';
import { optionalPrincipalOf, principalOf, sessionTokenOf, setSessionCookie } from '../../authentication.js';

const Session = z.object({
  actor: z.string(),
  user: z.object({ id: z.string(), username: z.string() }).nullable().describe('Null for a token.'),
  instanceAdmin: z.boolean(),
  projects: z.array(z.object({ id: z.string(), name: z.string(), role: Role })),
});
type Session = z.output<typeof Session>;

const LinkDetails = OneTimeLink.extend({
  username: z.string().nullable().describe('Whom a reset or a login is for.'),
});

const LinkToken = z.strictObject({ token: z.string().max(200) });
const open = { access: 'public' } as const;
const known = { access: 'known' } as const;

export function sessionRoutes(api: Api, { db, audit, publicUrl }: Uses<'db' | 'audit' | 'publicUrl'>): void {
  async function sessionOf(principal: Principal): Promise<Session> {
    const projects = await db.query
      .selectFrom('stillhere_projects')
      .select(['id', 'name'])
      .orderBy('id')
      .execute();
    return {
      actor: principal.actor,
      user: principal.user ?? null,
      instanceAdmin: principal.instanceAdmin,
      projects: projects.flatMap(({ id, name }) => {
        const role = roleIn(principal, id);
        return role ? [{ id, name, role }] : [];
      }),
    };
  }

  /** Makes a change to an account, audits it, and logs its user in. */
  async function logIn(
    reply: FastifyReply,
    change: (tx: Transaction) => Promise<{
      user: UserRow;
      action: string;
      project?: string | null;
      details?: Record<string, unknown>;
    }>,
  ): Promise<Session> {
    const { origin = '' } = reply.request.headers;
    // Elsewhere than on loopback, a browser drops a Secure cookie that comes over plain HTTP.
    if (publicUrl().startsWith('https:') && /^http:\/\/(?!localhost|127\.|\[::1\])/.test(origin)) {
      throw new Refusal('invalid', `Log in at ${publicUrl()}, since a session needs https.`);
    }
    const { user, token } = await db.write(async (tx) => {
      const { user: changed, action, project = null, details } = await change(tx);
      const started = await startSession(tx, changed.id);
      const entry = { project, actor: actorOf(changed), action, target: changed.id };
      await audit.append(tx, [{ ...entry, details: { ...details, address: reply.request.ip } }]);
      return { user: changed, token: started };
    });
    setSessionCookie(reply, publicUrl(), token);
    return sessionOf(await principalOfUser(db, user));
  }

  api.get(
    '/api/v1/session',
    { config: known, schema: { summary: 'Who the caller is', response: { 200: Session } } },
    (request) => sessionOf(principalOf(request)),
  );

  api.post(
    '/api/v1/session',
    {
      config: open,
      schema: {
        summary: 'Log in',
        security: [],
        body: z.strictObject({ username: Username, password: GivenPassword }),
        response: { 200: Session },
      },
    },
    async ({ body, ip }, reply) => {
      const user = await checkLogin(db, body.username, body.password, ip);
      if (!user) throw new Refusal('unauthenticated', 'The username or the password is wrong.');
      return logIn(reply, async (tx) => {
        await requireSamePassword(tx, user);
        return { user, action: 'user.logged_in' };
      });
    },
  );

  api.delete(
    '/api/v1/session',
    { config: known, schema: { summary: 'Log out', response: { 204: NoContent } } },
    async (request, reply) => {
      await db.write((tx) => endSession(tx, sessionTokenOf(request) ?? ''));
      setSessionCookie(reply, publicUrl(), '');
      return reply.code(204).send(null);
    },
  );

  api.put(
    '/api/v1/session/password',
    {
      config: known,
      schema: {
        summary: 'Change your password, which ends your other sessions',
        body: z.strictObject({ currentPassword: GivenPassword, password: NewPassword }),
        response: { 200: Session },
      },
    },
    async (request, reply) => {
      const { username } = principalOf(request).user ?? {};
      const user = username && (await checkLogin(db, username, request.body.currentPassword, request.ip));
      if (!user) throw new Refusal('invalid', 'currentPassword: is wrong');
      const passwordHash = await hashPassword(request.body.password);
      return logIn(reply, async (tx) => {
        await requireSamePassword(tx, user);
        await setPassword(tx, user.id, passwordHash);
        return { user, action: 'user.password_changed' };
      });
    },
  );

  api.post(
    '/api/v1/links/inspect',
    {
      config: open,
      schema: {
        summary: 'Say what a one-time link is for',
        security: [],
        body: LinkToken,
        response: { 200: LinkDetails },
      },
    },
    async ({ body }) => {
      const link = await requireLink(db, body.token);
      return {
        ...toOneTimeLink(link),
        username: link.userId && (await requireUser(db, link.userId)).username,
      };
    },
  );

  api.post(
    '/api/v1/links/redeem',
    {
      config: open,
      schema: {
        summary: 'Use a one-time link, and log in',
        description:
          'Set-up and an invitation need a new username and password, unless the invited is logged in. A reset needs a password.',
        security: [],
        body: LinkToken.extend({ username: Username.optional(), password: NewPassword.optional() }),
        response: { 200: Session },
      },
    },
    async (request, reply) => {
      const { token, username, password } = request.body;
      // Hashing is costly, so it is only for those who hold a link.
      await requireLink(db, token);
      const bearer = {
        userId: optionalPrincipalOf(request)?.user?.id,
        username,
        passwordHash: password && (await hashPassword(password)),
      };
      return logIn(reply, async (tx) => {
        const { link, user } = await redeemLink(tx, token, bearer);
        return {
          user,
          action: `link.${link.kind}_used`,
          project: link.project,
          details: { linkId: link.id, role: link.role },
        };
      });
    },
  );
}
