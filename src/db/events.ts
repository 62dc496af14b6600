/** What a commit tells the rest of its own process. Other replicas find the same work by polling. */
export interface Events {
  /** Some agent's deadline may be nearer than the sweep expects. */
  deadlinesChanged: [];
  /** These agents were down, and have now sent a heartbeat or been removed. */
  agentsReturned: [keys: number[]];
  episodesOpened: [episodes: { project: string }[]];
  outboxFilled: [];
  /** Some channel has a new delivery, or may try a waiting one again. */
  deliveriesReady: [];
  sendRecorded: [send: { type: string; outcome: string }];
  ruleFired: [firing: { project: string; outcome: string }];
}
