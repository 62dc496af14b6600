import { type Command, Option } from 'commander';
import type { IssuedLink } from '../../access/one-time-links.js';
import type { User } from '../../access/users.js';
import { notFound } from '../../support/errors.js';
import { type ApiOptions, apiCommand, connect } from '../options.js';
import { ago, type Columns, show, showTable } from '../output.js';

const COLUMNS: Columns<User> = {
  Username: (user) => user.username,
  'Instance admin': (user) => (user.instanceAdmin ? 'yes' : 'no'),
  Joined: (user) => ago(user.createdAt),
};

function describeLink({ url, expiresAt }: IssuedLink): string {
  return `${url}\n\nIt works once, until ${expiresAt}.`;
}

export function addUserCommands(program: Command): void {
  const users = program
    .command('users')
    .description("list and invite the dashboard's users, and reset passwords");

  apiCommand(users, 'list', 'list users', 'users list').action(async (options: ApiOptions) => {
    showTable(
      options,
      await (await connect({})).list<User>(['users']),
      COLUMNS,
      'No users. `stillhere serve` prints a link that makes the first.',
    );
  });

  apiCommand(users, 'invite', 'print a link that adds someone to the project', 'users invite --role operator')
    .addOption(
      new Option('--role <role>', 'what they may do')
        .choices(['viewer', 'operator', 'admin'])
        .default('viewer'),
    )
    .action(async (options: ApiOptions & { role: string }) => {
      const link = await (await connect(options)).call<IssuedLink>('POST', ['invitations'], {
        role: options.role,
      });
      show(options, link, () => describeLink(link));
    });

  apiCommand(
    users,
    'reset-password <username>',
    'print a link that sets a new password',
    'users reset-password admin',
  ).action(async (username: string, options: ApiOptions) => {
    const api = await connect({});
    const user = (await api.list<User>(['users'])).find((each) => each.username === username.toLowerCase());
    if (!user) throw notFound('user', username);
    const link = await api.call<IssuedLink>('POST', ['users', user.id, 'password-reset']);
    show(options, link, () => describeLink(link));
  });
}
