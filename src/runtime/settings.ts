import type { ProxySettings } from '../delivery/net/address-guard.js';
import type { Thresholds } from '../time/watched-time.js';

export interface ReplicaSettings {
  defaults: Thresholds;
  sweepMs: number;
  maxEpisodesPerSweep: number;
  episodeRetentionMs: number;
  auditRetentionMs: number;
  ephemeralRetentionMs: number;
  metricsPrefix: string;
}

export interface ServerSettings extends ReplicaSettings {
  host: string;
  port: number;
  /** Addresses or ranges whose forwarded headers are believed. */
  trustedProxies: string[];
  metricsToken?: string;
  /** With no trailing slash. */
  publicUrl?: string;
  watchdogUrl?: string;
  proxies: ProxySettings;
  /** Private addresses, ranges and host names that any channel may send to. */
  allowedAddresses: string[];
  /** What it calls itself to a mail server. */
  ehloName?: string;
}
