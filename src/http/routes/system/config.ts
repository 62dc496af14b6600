import { z } from 'zod';
import { applyConfig } from '../../../config/apply.js';
import { Change } from '../../../config/kind.js';
import { MAX_CONFIG_BYTES, TOO_LARGE } from '../../../config/limits.js';
import { exportConfig } from '../../../config/sections.js';
import { AddressCheck, type AddressCheckOptions } from '../../../delivery/net/address-check.js';
import { codeOf, Refusal } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, authorOf, IN_PROJECT, ProjectParams } from '../../api.js';
import { ShownOnce, shownOnce } from '../fleet/agents.js';

/** Strict, so that a misspelt `dryRun` applies nothing. */
const ApplyQuery = z.strictObject({
  dryRun: z.stringbool().default(false).describe('Only say what would change.'),
  prune: z.stringbool().default(false).describe("Remove what the file's sections do not list."),
});

const ApplyResult = z.object({
  dryRun: z.boolean(),
  changes: z.array(Change.extend({ ...ShownOnce.partial().shape, secret: z.string().optional() })),
});

export function configRoutes(
  api: Api,
  services: Uses<'db' | 'audit' | 'keyring' | 'publicUrl'> & AddressCheckOptions,
): void {
  const { db, audit, keyring, publicUrl } = services;
  api.post(
    `${IN_PROJECT}/config`,
    {
      bodyLimit: MAX_CONFIG_BYTES,
      errorHandler(error) {
        throw codeOf(error) === 'FST_ERR_CTP_BODY_TOO_LARGE'
          ? new Refusal('too_large', `body: ${TOO_LARGE}`)
          : error;
      },
      schema: {
        summary: 'Apply a configuration file',
        params: ProjectParams,
        querystring: ApplyQuery,
        body: z
          .record(z.string(), z.unknown())
          .describe('The file as JSON. `stillhere apply --schema` describes it.'),
        response: { 200: ApplyResult },
      },
    },
    async (request) => {
      const { params, query, body: file } = request;
      const author = authorOf(request, params.project);
      const addresses = new AddressCheck(services);
      const { changes, secrets } = await applyConfig(
        { db, keyring, audit },
        { ...author, ...query, file, addresses },
      );
      return {
        dryRun: query.dryRun,
        changes: changes.map((change) => {
          const secret = secrets.get(change);
          return {
            ...change,
            ...(secret && change.kind === 'agent' ? shownOnce(publicUrl(), secret) : { secret }),
          };
        }),
      };
    },
  );

  api.get(
    `${IN_PROJECT}/config`,
    {
      config: { access: 'admin' },
      schema: {
        summary: 'Export the configuration, without its secrets',
        params: ProjectParams,
        response: { 200: z.record(z.string(), z.array(z.unknown())) },
      },
    },
    ({ params }) => exportConfig(db, keyring, params.project),
  );
}
