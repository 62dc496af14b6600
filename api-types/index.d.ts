// The HTTP API as the command line and the dashboard see it, which they import as `#api`.
// `npm run api-types` writes generated.d.ts from the server's routes.
import type { Client, ClientPathsWithMethod, MethodResponse, RequestBodyOption } from 'openapi-fetch';
import type { paths } from './generated.js';

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

/** The paths, under `/api/v1`, that take a method. */
export type Path<M extends Method> = ClientPathsWithMethod<Client<paths>, Lowercase<M>>;

type Operation<M extends Method, P extends Path<M>> = NonNullable<paths[P][Lowercase<M>]>;
type UnknownIfNever<T> = [T] extends [never] ? unknown : T;

/** What a call is given: each parameter of its path by name, its `query` and its `body`. */
export type Input<M extends Method, P extends Path<M>> = object &
  UnknownIfNever<NonNullable<Operation<M, P>['parameters']['path']>> &
  Pick<Operation<M, P>['parameters'], 'query'> &
  RequestBodyOption<Operation<M, P>>;

export type Query<P extends Path<'GET'>> = NonNullable<Operation<'GET', P>['parameters']['query']>;

export type Body<M extends Method, P extends Path<M>> = NonNullable<
  RequestBodyOption<Operation<M, P>>['body']
>;

/** The body of a successful answer, or `unknown` if the route describes none. */
export type Answer<M extends Method, P extends Path<M>> = UnknownIfNever<
  MethodResponse<Client<paths>, Lowercase<M>, P>
>;

export interface List<Row> {
  items: Row[];
  nextCursor: string | null;
}

export type ListPath = {
  [P in Path<'GET'>]: Answer<'GET', P> extends List<unknown> ? P : never;
}[Path<'GET'>];

export type Item<P extends ListPath> = Answer<'GET', P> extends List<infer Row> ? Row : never;

export type Problem = Operation<
  'GET',
  '/session'
>['responses']['default']['content']['application/problem+json'];

export type Agent = Item<'/projects/{project}/agents'>;
export type AgentTimeline = Answer<'GET', '/projects/{project}/agents/{id}/timeline'>;
export type ApplyResult = Answer<'POST', '/projects/{project}/config'>;
export type AuditRecord = Item<'/audit'>;
export type BellItem = Item<'/projects/{project}/notifications'>;
export type Channel = Item<'/projects/{project}/channels'>;
export type Condition = Agent['condition'];
export type ConditionCounts = Summary['agents'];
export type EnrolmentKey = Item<'/projects/{project}/enrolment-keys'>;
export type Episode = Item<'/projects/{project}/episodes'>;
export type Firing = Item<'/projects/{project}/rules/{id}/firings'>;
export type FleetGroup = Answer<'GET', '/projects/{project}/fleet'>['groups'][number];
export type Incident = Item<'/projects/{project}/incidents'>;
export type IncidentMessage = Item<'/projects/{project}/incidents/{id}/messages'>;
export type IssuedLink = Answer<'POST', '/projects/{project}/invitations'>;
export type IssuedToken = Answer<'POST', '/projects/{project}/agents/{id}/tokens'>;
export type JobEvent = Item<'/projects/{project}/agents/{id}/events'>;
export type LinkDetails = Answer<'POST', '/links/inspect'>;
export type Member = Item<'/projects/{project}/members'>;
export type Pool = Item<'/projects/{project}/pools'>;
export type Role = Member['role'];
export type Rule = Item<'/projects/{project}/rules'>;
export type Schedule = NonNullable<Agent['schedule']>;
export type Session = Answer<'GET', '/session'>;
export type Silence = Item<'/projects/{project}/silences'>;
export type SilencePreview = Answer<'GET', '/projects/{project}/silences/preview'>;
export type Subscription = Item<'/projects/{project}/subscriptions'>;
export type Summary = Answer<'GET', '/projects/{project}/summary'>;
export type System = Answer<'GET', '/system'>;
export type User = Item<'/users'>;
export type Verification = Answer<'POST', '/audit/verify'>;

export type AgentChanges = Body<'PATCH', '/projects/{project}/agents/{id}'>;
export type NewApiKey = Body<'POST', '/projects/{project}/api-keys'>;
export type NewChannel = Body<'POST', '/projects/{project}/channels'>;
type NewEnrolmentKey = Body<'POST', '/projects/{project}/enrolment-keys'>;
export type NewPool = Body<'POST', '/projects/{project}/pools'>;
export type NewRule = Body<'POST', '/projects/{project}/rules'>;
export type NewSilence = Body<'POST', '/projects/{project}/silences'>;
export type NewSubscription = Body<'POST', '/projects/{project}/subscriptions'>;
export type PoolChanges = Body<'PATCH', '/projects/{project}/pools/{id}'>;

/** The fields that an agent and an enrolment key have in common. */
export type MonitoringFields = Omit<NewEnrolmentKey, 'name' | 'key'>;
