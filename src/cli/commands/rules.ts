import type { Command } from 'commander';
import type { Rule } from '#api';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { type Columns, show, showTable } from '../output.js';

function stateOf({ enabled, dryRun, breaker }: Rule): string {
  if (!enabled) return 'off';
  if (dryRun) return 'dry-run';
  return breaker.trippedAt ? 'breaker open' : 'live';
}

const COLUMNS: Columns<Rule> = {
  Id: (rule) => rule.id,
  Name: (rule) => rule.name,
  Trigger: (rule) => rule.trigger,
  Actions: (rule) => rule.actions.map(({ type }) => type).join(', '),
  State: stateOf,
  'Last error': (rule) => rule.lastError,
};

export function addRuleCommands(program: Command): void {
  const rules = program.command('rules').description('list and govern automation rules');

  apiCommand(rules, 'list', 'list rules', 'rules list').action(async (options: ApiOptions) => {
    showTable(
      options,
      await (await connect(options)).list('/projects/{project}/rules'),
      COLUMNS,
      'No rules.',
    );
  });

  apiCommand(rules, 'reset <name>', "close a rule's circuit breaker", 'rules reset restart-workers').action(
    async (name: string, options: ApiOptions) => {
      const api = await connect(options);
      const { id } = await api.find('/projects/{project}/rules', 'rule', name);
      show(options, await api.call('POST', '/projects/{project}/rules/{id}/reset', { id }), `Reset ${name}.`);
    },
  );

  for (const [name, enabled] of Object.entries({ stop: false, resume: true })) {
    apiCommand(rules, name, `${name} all of the project's rules`, `rules ${name}`).action(
      async (options: ApiOptions) => {
        const api = await connect(options);
        const result = await api.call('PUT', '/projects/{project}/automation', { body: { enabled } });
        show(options, result, enabled ? 'Rules run again.' : 'No rule runs until `stillhere rules resume`.');
      },
    );
  }
}
