import type { ReactNode } from 'react';
import type { Agent, AgentChanges } from '#api';
import { choiceOf, rawOf } from '../../support/form-values.js';
import { LinesField, SelectField } from '../../ui/fields.js';

const KINDS = [
  ['failure', 'Failure keywords'],
  ['success', 'Success keywords'],
  ['start', 'Start keywords'],
] as const;

const OTHERWISE = {
  usual: 'Only logged if there are success keywords',
  failure: 'A failure',
  success: 'Still a success',
};

export function KeywordFields({ keywords }: { keywords?: Agent['keywords'] }): ReactNode {
  const isUsual = !keywords?.success.length || keywords.otherwise === 'log';
  return (
    <>
      {KINDS.map(([kind, label]) => (
        <LinesField
          key={kind}
          label={label}
          name={`${kind}Keywords`}
          defaultValue={keywords?.[kind].join('\n')}
          hint={`One on each line. A ping whose body has one is a ${kind}.`}
        />
      ))}
      <SelectField
        label="A success with no keyword is"
        name="otherwise"
        options={OTHERWISE}
        defaultValue={isUsual ? 'usual' : keywords.otherwise}
      />
    </>
  );
}

/** Undefined if the form does not show these fields. */
export function keywordsOf(form: FormData): AgentChanges['keywords'] {
  if (!form.has('otherwise')) return undefined;
  const [failure, success, start] = KINDS.map(([kind]) =>
    // A keyword keeps its spaces, so that " 0 errors" does not match "10 errors".
    rawOf(form, `${kind}Keywords`)
      .split(/\r?\n/)
      .filter((keyword) => keyword.trim()),
  );
  const otherwise = choiceOf(form, 'otherwise', OTHERWISE);
  if (otherwise !== 'usual') return { failure, success, start, otherwise };
  return [failure, success, start].flat().length > 0 ? { failure, success, start } : null;
}
