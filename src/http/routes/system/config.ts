import { z } from 'zod';
import { applyConfig } from '../../../config/apply.js';
import { Change } from '../../../config/kind.js';
import { MAX_CONFIG_BYTES, TOO_LARGE } from '../../../config/limits.js';
import { exportConfig } from '../../../config/sections.js';
import { codeOf, Refusal } from '../../../support/errors.js';
import { type Api, IN_PROJECT, ProjectParams, type RouteContext } from '../../api.js';
import { principalOf } from '../../authentication.js';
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
export type ApplyResult = z.output<typeof ApplyResult>;

export function configRoutes(api: Api, context: RouteContext): void {
  const { replica } = context;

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
      const { actor, instanceAdmin: trusted } = principalOf(request);
      const { changes, secrets } = await applyConfig(replica, { ...params, ...query, file, actor, trusted });
      if (!query.dryRun && changes.length > 0)
        for (const loop of ['sweep', 'routing', 'delivery'] as const) replica.loops[loop].wake();
      return {
        dryRun: query.dryRun,
        changes: changes.map((change) => {
          const secret = secrets.get(change);
          return {
            ...change,
            ...(secret && change.kind === 'agent' ? shownOnce(context, secret) : { secret }),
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
    ({ params }) => exportConfig(replica.db, replica.keyring, params.project),
  );
}
