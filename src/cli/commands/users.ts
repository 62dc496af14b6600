import { type Command, Option } from 'commander';
import type { IssuedLink, Role, User } from '#api';
import { notFound } from '../../support/errors.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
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
    const none = 'No users. `stillhere serve` prints a link that makes the first.';
    showTable(options, await (await connect(options)).list('/users'), COLUMNS, none);
  });

  apiCommand(users, 'invite', 'print a link that adds someone to the project', 'users invite --role operator')
    .addOption(
      new Option('--role <role>', 'what they may do')
        .choices(['viewer', 'operator', 'admin'])
        .default('viewer'),
    )
    .action(async (options: ApiOptions & { role: Role }) => {
      const api = await connect(options);
      const link = await api.call('POST', '/projects/{project}/invitations', {
        body: { role: options.role },
      });
      show(options, link, describeLink(link));
    });

  apiCommand(
    users,
    'reset-password <username>',
    'print a link that sets a new password',
    'users reset-password admin',
  ).action(async (username: string, options: ApiOptions) => {
    const api = await connect(options);
    const user = (await api.list('/users')).find((each) => each.username === username.toLowerCase());
    if (!user) throw notFound('user', username);
    const link = await api.call('POST', '/users/{id}/password-reset', { id: user.id });
    show(options, link, describeLink(link));
  });
}
