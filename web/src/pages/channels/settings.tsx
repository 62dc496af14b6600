import { type UseQueryResult, useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { read } from '../../api/client.js';
import { rawOf, textOf } from '../../support/form-values.js';
import { humanize } from '../../support/format.js';
import { Field, SelectField } from '../../ui/fields.js';

/** As much of JSON Schema as the channels use. Every setting can be given as text. */
interface Schema {
  description?: string;
  default?: string | number;
  enum?: string[];
  writeOnly?: boolean;
  required?: string[];
  properties?: Record<string, Schema>;
  oneOf?: Schema[];
}

interface OpenApi {
  paths: Record<string, { post?: { requestBody: { content: Record<string, { schema: Schema }> } } }>;
}

function isOpenApi(document: unknown): document is OpenApi {
  return typeof document === 'object' && document !== null && 'paths' in document;
}

const BRANDS: Record<string, string> = {
  pagerduty: 'PagerDuty',
  ntfy: 'ntfy',
  teams: 'Microsoft Teams',
};
const PREFIX = 'config.';

export function typeName(type: string): string {
  return BRANDS[type] ?? humanize(type);
}

/** The settings of each type of channel, from the server's own OpenAPI document. */
export function useChannelTypes(): UseQueryResult<Record<string, Schema>> {
  return useQuery({
    queryKey: ['channel types'],
    staleTime: 'static',
    async queryFn() {
      const document = await read('/openapi.json', {});
      if (!isOpenApi(document)) throw new Error('The server did not describe its channels.');
      const body =
        document.paths['/api/v1/projects/{project}/channels']?.post?.requestBody.content['application/json'];
      return Object.fromEntries(
        (body?.schema.oneOf ?? []).map(({ properties }) => [
          properties?.type?.enum?.[0] ?? '',
          properties?.config ?? {},
        ]),
      );
    },
  });
}

/** When `changing`, a field that is left empty keeps its value, which the server never returns. */
export function SettingFields({
  schema = {},
  changing = false,
}: {
  schema?: Schema;
  changing?: boolean;
}): ReactNode {
  return Object.entries(schema.properties ?? {}).map(([name, setting]) => {
    const required = !changing && setting.default === undefined && schema.required?.includes(name);
    const unset = changing ? 'Unchanged' : required ? '' : String(setting.default ?? 'Optional');
    const field = { label: humanize(name), name: PREFIX + name, hint: setting.description, required };
    if (!setting.enum)
      return (
        <Field
          key={name}
          {...field}
          placeholder={unset}
          {...(setting.writeOnly && { type: 'password', autoComplete: 'new-password' })}
        />
      );
    const options = Object.fromEntries(setting.enum.map((each) => [each, each]));
    return changing || setting.default === undefined ? (
      <SelectField key={name} {...field} options={{ '': unset, ...options }} />
    ) : (
      <SelectField key={name} {...field} options={options} defaultValue={setting.default} />
    );
  });
}

/** The channel settings in a form, or undefined if none was filled in. */
export function settingsOf(form: FormData): Record<string, string> | undefined {
  const names = [...form.keys()].filter((name) => name.startsWith(PREFIX) && textOf(form, name));
  return names.length > 0
    ? Object.fromEntries(names.map((name) => [name.slice(PREFIX.length), rawOf(form, name)]))
    : undefined;
}
