--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: alembic_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.changes (
    id integer NOT NULL,
    repository text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    head text,
    base_branch text,
    open boolean NOT NULL,
    dirty boolean NOT NULL,
    pushed_meanwhile boolean NOT NULL,
    turns integer NOT NULL,
    layout text NOT NULL
);


--
-- Name: changes_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.changes_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: changes_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.changes_id_seq OWNED BY public.changes.id;


--
-- Name: cursors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.cursors (
    repository text NOT NULL,
    first_start timestamp without time zone NOT NULL,
    polled_at timestamp without time zone NOT NULL,
    tips text NOT NULL
);


--
-- Name: durations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.durations (
    repository text NOT NULL,
    platform text NOT NULL,
    entry text NOT NULL,
    seconds double precision NOT NULL
);


--
-- Name: excluded_nodes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.excluded_nodes (
    node text NOT NULL,
    who text NOT NULL,
    reason text NOT NULL,
    created_at timestamp without time zone NOT NULL
);


--
-- Name: flakes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.flakes (
    repository text NOT NULL,
    test text NOT NULL,
    sm integer NOT NULL,
    count integer NOT NULL,
    last_at timestamp without time zone NOT NULL,
    last_pipeline_id integer NOT NULL
);


--
-- Name: forge_writes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.forge_writes (
    id bigint NOT NULL,
    at timestamp without time zone NOT NULL
);


--
-- Name: forge_writes_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.forge_writes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: forge_writes_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.forge_writes_id_seq OWNED BY public.forge_writes.id;


--
-- Name: inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.inbox (
    id bigint NOT NULL,
    key text NOT NULL,
    change_id integer NOT NULL,
    event text NOT NULL,
    received_at timestamp without time zone NOT NULL,
    attempts integer NOT NULL,
    due_at timestamp without time zone NOT NULL,
    handled_at timestamp without time zone
);


--
-- Name: inbox_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: inbox_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.inbox_id_seq OWNED BY public.inbox.id;


--
-- Name: jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.jobs (
    id text NOT NULL,
    change_id integer NOT NULL,
    pipeline_id integer NOT NULL,
    purpose text NOT NULL,
    shard text NOT NULL,
    platform text NOT NULL,
    gpus integer NOT NULL,
    commit text NOT NULL,
    "position" integer NOT NULL,
    high_priority boolean NOT NULL,
    spec text NOT NULL,
    fingerprints text NOT NULL,
    state text NOT NULL,
    attempt integer NOT NULL,
    created_at timestamp without time zone NOT NULL,
    submitted_at timestamp without time zone,
    stop_requested_at timestamp without time zone,
    ended_at timestamp without time zone,
    error text,
    infrastructure boolean NOT NULL,
    seconds double precision NOT NULL,
    node text,
    machine text,
    artifacts text NOT NULL,
    debug_command text
);


--
-- Name: known_failures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.known_failures (
    change_id integer NOT NULL,
    platform text NOT NULL,
    test text NOT NULL,
    signature text NOT NULL
);


--
-- Name: latest_results; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.latest_results (
    change_id integer NOT NULL,
    platform text NOT NULL,
    entry text NOT NULL,
    result_id bigint NOT NULL
);


--
-- Name: leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.leases (
    name text NOT NULL,
    holder text NOT NULL,
    expires_at timestamp without time zone NOT NULL
);


--
-- Name: needs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.needs (
    id bigint NOT NULL,
    shard_id bigint NOT NULL,
    entry text NOT NULL,
    fingerprint text NOT NULL,
    action text NOT NULL,
    why text,
    job_id text,
    result_id bigint,
    audited_id bigint,
    rechecked boolean NOT NULL,
    base_fingerprint text,
    base_job_id text,
    causes text
);


--
-- Name: needs_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.needs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: needs_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.needs_id_seq OWNED BY public.needs.id;


--
-- Name: outbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox (
    id bigint NOT NULL,
    key text NOT NULL,
    change_id integer NOT NULL,
    commit text,
    body text,
    status text,
    urgent boolean NOT NULL,
    issue text,
    marker text NOT NULL,
    remote_id text,
    version integer NOT NULL,
    attempts integer NOT NULL,
    due_at timestamp without time zone,
    sent_at timestamp without time zone
);


--
-- Name: outbox_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: outbox_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.outbox_id_seq OWNED BY public.outbox.id;


--
-- Name: outputs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outputs (
    job_id text NOT NULL,
    size bigint NOT NULL,
    created_at timestamp without time zone NOT NULL
);


--
-- Name: overrides; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.overrides (
    id integer NOT NULL,
    pipeline_id integer NOT NULL,
    kind text NOT NULL,
    who text NOT NULL,
    reason text NOT NULL,
    commit text NOT NULL,
    unproven text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    owed_on_id integer,
    paid_by_id integer
);


--
-- Name: overrides_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.overrides_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: overrides_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.overrides_id_seq OWNED BY public.overrides.id;


--
-- Name: pauses; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pauses (
    id integer NOT NULL,
    platform text NOT NULL,
    who text NOT NULL,
    reason text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    expires_at timestamp without time zone NOT NULL
);


--
-- Name: pauses_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.pauses_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: pauses_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.pauses_id_seq OWNED BY public.pauses.id;


--
-- Name: pipelines; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pipelines (
    id integer NOT NULL,
    change_id integer NOT NULL,
    command text NOT NULL,
    commit text NOT NULL,
    base_branch text NOT NULL,
    requested_by text NOT NULL,
    invocation_url text,
    state text NOT NULL,
    decides boolean NOT NULL,
    hold text,
    summary text NOT NULL,
    fail_fast boolean NOT NULL,
    high_priority boolean NOT NULL,
    event_id bigint,
    may_override boolean NOT NULL,
    chosen text NOT NULL,
    lacking text,
    notes text NOT NULL,
    source_id integer,
    merge_base text,
    tolerant boolean NOT NULL,
    gpu_seconds_spent double precision NOT NULL,
    gpu_seconds_saved double precision NOT NULL,
    created_at timestamp without time zone NOT NULL,
    ended_at timestamp without time zone
);


--
-- Name: pipelines_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.pipelines_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: pipelines_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.pipelines_id_seq OWNED BY public.pipelines.id;


--
-- Name: probe_streaks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.probe_streaks (
    id bigint NOT NULL,
    waiver_id bigint NOT NULL,
    stage text NOT NULL,
    sm integer,
    model text,
    outcome text NOT NULL,
    count integer NOT NULL,
    message text NOT NULL,
    commit text NOT NULL,
    first_at timestamp without time zone NOT NULL,
    last_at timestamp without time zone NOT NULL,
    current boolean NOT NULL
);


--
-- Name: probe_streaks_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.probe_streaks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: probe_streaks_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.probe_streaks_id_seq OWNED BY public.probe_streaks.id;


--
-- Name: results; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.results (
    id bigint NOT NULL,
    change_id integer NOT NULL,
    pipeline_id integer NOT NULL,
    job_id text NOT NULL,
    commit text NOT NULL,
    platform text NOT NULL,
    entry text NOT NULL,
    fingerprint text NOT NULL,
    outcome text NOT NULL,
    vouches boolean NOT NULL,
    message text NOT NULL,
    seconds double precision NOT NULL,
    tests text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    voided_at timestamp without time zone,
    void_reason text
);


--
-- Name: results_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.results_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: results_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.results_id_seq OWNED BY public.results.id;


--
-- Name: setbacks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.setbacks (
    job_id text NOT NULL,
    count integer NOT NULL,
    first_at timestamp without time zone NOT NULL,
    retry_at timestamp without time zone NOT NULL,
    error text NOT NULL
);


--
-- Name: shards; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.shards (
    id bigint NOT NULL,
    pipeline_id integer NOT NULL,
    name text NOT NULL,
    stage text NOT NULL,
    platform text NOT NULL,
    sm integer,
    phase integer NOT NULL,
    gpus integer NOT NULL,
    builds text NOT NULL,
    state text NOT NULL,
    note text NOT NULL,
    infrastructure boolean NOT NULL,
    pause_id integer
);


--
-- Name: shards_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.shards_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: shards_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.shards_id_seq OWNED BY public.shards.id;


--
-- Name: sightings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sightings (
    id bigint NOT NULL,
    change_id integer NOT NULL,
    commit text NOT NULL,
    at timestamp without time zone NOT NULL,
    after_event bigint NOT NULL
);


--
-- Name: sightings_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.sightings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: sightings_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.sightings_id_seq OWNED BY public.sightings.id;


--
-- Name: test_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.test_runs (
    id bigint NOT NULL,
    result_id bigint NOT NULL,
    repository text NOT NULL,
    test text NOT NULL,
    sm integer NOT NULL,
    outcome text NOT NULL,
    seconds double precision NOT NULL
);


--
-- Name: test_runs_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.test_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: test_runs_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.test_runs_id_seq OWNED BY public.test_runs.id;


--
-- Name: waiver_grids; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.waiver_grids (
    change_id integer NOT NULL,
    commit text NOT NULL,
    seen_at timestamp without time zone NOT NULL,
    models text NOT NULL,
    cells text NOT NULL
);


--
-- Name: waivers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.waivers (
    id bigint NOT NULL,
    change_id integer NOT NULL,
    key text NOT NULL,
    facts text NOT NULL,
    first_seen_at timestamp without time zone NOT NULL,
    removed_at timestamp without time zone
);


--
-- Name: waivers_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.waivers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: waivers_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.waivers_id_seq OWNED BY public.waivers.id;


--
-- Name: changes id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.changes ALTER COLUMN id SET DEFAULT nextval('public.changes_id_seq'::regclass);


--
-- Name: forge_writes id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.forge_writes ALTER COLUMN id SET DEFAULT nextval('public.forge_writes_id_seq'::regclass);


--
-- Name: inbox id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox ALTER COLUMN id SET DEFAULT nextval('public.inbox_id_seq'::regclass);


--
-- Name: needs id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs ALTER COLUMN id SET DEFAULT nextval('public.needs_id_seq'::regclass);


--
-- Name: outbox id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox ALTER COLUMN id SET DEFAULT nextval('public.outbox_id_seq'::regclass);


--
-- Name: overrides id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.overrides ALTER COLUMN id SET DEFAULT nextval('public.overrides_id_seq'::regclass);


--
-- Name: pauses id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pauses ALTER COLUMN id SET DEFAULT nextval('public.pauses_id_seq'::regclass);


--
-- Name: pipelines id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pipelines ALTER COLUMN id SET DEFAULT nextval('public.pipelines_id_seq'::regclass);


--
-- Name: probe_streaks id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.probe_streaks ALTER COLUMN id SET DEFAULT nextval('public.probe_streaks_id_seq'::regclass);


--
-- Name: results id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results ALTER COLUMN id SET DEFAULT nextval('public.results_id_seq'::regclass);


--
-- Name: shards id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.shards ALTER COLUMN id SET DEFAULT nextval('public.shards_id_seq'::regclass);


--
-- Name: sightings id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sightings ALTER COLUMN id SET DEFAULT nextval('public.sightings_id_seq'::regclass);


--
-- Name: test_runs id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.test_runs ALTER COLUMN id SET DEFAULT nextval('public.test_runs_id_seq'::regclass);


--
-- Name: waivers id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.waivers ALTER COLUMN id SET DEFAULT nextval('public.waivers_id_seq'::regclass);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.alembic_version VALUES ('0001');


--
-- Data for Name: changes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.changes VALUES (1, '@FOLDER@/checkout/.git', 'branch', 'main', 'b029cbb48d9eb5405f566750f908b9a764d06c27', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (3, 'org/project', 'branch', 'main', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'main', true, false, false, 3, '{}');
INSERT INTO public.changes VALUES (2, '@FOLDER@/checkout/.git', 'pull_request', 'topic', '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (6, 'org/project', 'pull_request', '3', '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (7, 'org/project', 'pull_request', '4', '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (8, 'org/project', 'pull_request', '5', 'e667b02962bd6a7bd64fd6e8bdb2e53551026d6e', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (9, 'org/project', 'pull_request', '6', NULL, NULL, true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (4, 'org/project', 'pull_request', '1', '4c609aba716d30a257c4e6b63c0dd5365f367b3e', 'main', true, false, false, 0, '{}');
INSERT INTO public.changes VALUES (5, 'org/project', 'pull_request', '2', '5a993e12d355efeb6eae019f99f743f89081b7da', 'main', false, false, false, 0, '{}');


--
-- Data for Name: cursors; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.cursors VALUES ('org/project', '@DAY+0@ 05:24:04.002652', '@DAY+0@ 05:25:04.47095', '{"main":{"main":"30c2b087bedbf0bcdc81afc24517370c917703d7"}}');


--
-- Data for Name: durations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.durations VALUES ('@FOLDER@/checkout/.git', 'h100', 'test_core.py -k "not slow"', 0.009);
INSERT INTO public.durations VALUES ('@FOLDER@/checkout/.git', 'h100', 'test_llama.py', 0.135);
INSERT INTO public.durations VALUES ('@FOLDER@/checkout/.git', 'cpu', 'CPU-Build', 0.154);
INSERT INTO public.durations VALUES ('org/project', 'h100', 'test_parallel.py', 0.01);
INSERT INTO public.durations VALUES ('org/project', 'h100', 'test_core.py -k "not slow"', 0.002);
INSERT INTO public.durations VALUES ('org/project', 'h100', 'test_llama.py', 0.135);
INSERT INTO public.durations VALUES ('org/project', 'cpu', 'CPU-Build', 0.034);


--
-- Data for Name: excluded_nodes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.excluded_nodes VALUES ('node-7', 'on-call', 'ECC errors', '@DAY+0@ 05:25:38.901341');


--
-- Data for Name: flakes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.flakes VALUES ('org/project', 'test_core.py::test_flaky', 90, 1, '@DAY+0@ 05:24:47.578929', 5);


--
-- Data for Name: forge_writes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.forge_writes VALUES (1, '@DAY+0@ 05:24:06.539159');
INSERT INTO public.forge_writes VALUES (2, '@DAY+0@ 05:24:18.109961');
INSERT INTO public.forge_writes VALUES (3, '@DAY+0@ 05:24:25.023195');
INSERT INTO public.forge_writes VALUES (4, '@DAY+0@ 05:24:25.304884');
INSERT INTO public.forge_writes VALUES (5, '@DAY+0@ 05:24:36.644166');
INSERT INTO public.forge_writes VALUES (6, '@DAY+0@ 05:24:36.798501');
INSERT INTO public.forge_writes VALUES (7, '@DAY+0@ 05:24:36.973103');
INSERT INTO public.forge_writes VALUES (8, '@DAY+0@ 05:24:38.951988');
INSERT INTO public.forge_writes VALUES (9, '@DAY+0@ 05:24:39.309236');
INSERT INTO public.forge_writes VALUES (10, '@DAY+0@ 05:24:48.45529');
INSERT INTO public.forge_writes VALUES (11, '@DAY+0@ 05:24:48.679223');
INSERT INTO public.forge_writes VALUES (12, '@DAY+0@ 05:24:48.997428');
INSERT INTO public.forge_writes VALUES (13, '@DAY+0@ 05:24:50.983338');
INSERT INTO public.forge_writes VALUES (14, '@DAY+0@ 05:24:51.108223');
INSERT INTO public.forge_writes VALUES (15, '@DAY+0@ 05:24:51.220155');
INSERT INTO public.forge_writes VALUES (16, '@DAY+0@ 05:24:53.035231');
INSERT INTO public.forge_writes VALUES (17, '@DAY+0@ 05:24:53.141437');
INSERT INTO public.forge_writes VALUES (18, '@DAY+0@ 05:24:53.293919');
INSERT INTO public.forge_writes VALUES (19, '@DAY+0@ 05:24:55.237429');
INSERT INTO public.forge_writes VALUES (20, '@DAY+0@ 05:25:09.067055');
INSERT INTO public.forge_writes VALUES (21, '@DAY+0@ 05:25:09.399366');
INSERT INTO public.forge_writes VALUES (22, '@DAY+0@ 05:25:20.383131');
INSERT INTO public.forge_writes VALUES (23, '@DAY+0@ 05:25:20.587331');
INSERT INTO public.forge_writes VALUES (24, '@DAY+0@ 05:25:43.391712');
INSERT INTO public.forge_writes VALUES (25, '@DAY+0@ 05:25:43.635481');
INSERT INTO public.forge_writes VALUES (26, '@DAY+0@ 05:25:48.148429');
INSERT INTO public.forge_writes VALUES (27, '@DAY+0@ 05:25:48.335389');
INSERT INTO public.forge_writes VALUES (28, '@DAY+0@ 05:25:49.410885');
INSERT INTO public.forge_writes VALUES (29, '@DAY+0@ 05:25:49.555013');


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.inbox VALUES (1, 'terminal:d50928ab954648d2b1b95546e07f44e0', 1, '{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"main","comment_id":"d50928ab954648d2b1b95546e07f44e0","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:23:26.357883+00:00","url":null,"arguments":["run"]}', '@DAY+0@ 05:23:26.357883', 0, '@DAY+0@ 05:23:26.357883', '@DAY+0@ 05:23:27.413243');
INSERT INTO public.inbox VALUES (2, 'terminal:d1cd17f23ff44f77ad0d1793101b1561', 2, '{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"topic","comment_id":"d1cd17f23ff44f77ad0d1793101b1561","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:23:38.739619+00:00","url":null,"arguments":["run"]}', '@DAY+0@ 05:23:38.739619', 0, '@DAY+0@ 05:23:38.739619', '@DAY+0@ 05:23:39.659335');
INSERT INTO public.inbox VALUES (3, 'delivery:c0649e2e-b6fd-41f2-af42-45f18ed96506', 3, '{"kind":"branch_pushed","repository":"org/project","branch":"main"}', '@DAY+0@ 05:24:04.602735', 0, '@DAY+0@ 05:24:04.602735', '@DAY+0@ 05:24:05.884386');
INSERT INTO public.inbox VALUES (4, 'delivery:020cf951-60dd-4329-a706-a14c7f90e519', 4, '{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"f55aa7b27966b13ee5d237f2f64f9ebcdf52358f","updated_at":"@DAY+0@ 05:24:23+00:00"}', '@DAY+0@ 05:24:23.322982', 0, '@DAY+0@ 05:24:23.322982', '@DAY+0@ 05:24:23.599434');
INSERT INTO public.inbox VALUES (5, 'comment:org/project:1005', 4, '{"kind":"commented","repository":"org/project","number":"1","comment_id":"1005","author":"maintainer","body":"/bot run","created_at":"@DAY+0@ 05:24:23+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1005","arguments":null}', '@DAY+0@ 05:24:23.350717', 0, '@DAY+0@ 05:24:23.350717', '@DAY+0@ 05:24:24.461727');
INSERT INTO public.inbox VALUES (6, 'delivery:24cc8f36-d2c2-4201-b623-60b136c26055', 4, '{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"c48951e46c50d231fb60548d11c157862224410f","updated_at":"@DAY+0@ 05:24:37+00:00"}', '@DAY+0@ 05:24:37.456667', 0, '@DAY+0@ 05:24:37.456667', '@DAY+0@ 05:24:37.84825');
INSERT INTO public.inbox VALUES (7, 'comment:org/project:1010', 4, '{"kind":"commented","repository":"org/project","number":"1","comment_id":"1010","author":"maintainer","body":"/bot run","created_at":"@DAY+0@ 05:24:37+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1010","arguments":null}', '@DAY+0@ 05:24:37.483224', 0, '@DAY+0@ 05:24:37.483224', '@DAY+0@ 05:24:38.558462');
INSERT INTO public.inbox VALUES (8, 'delivery:ad368c89-38bc-4bb7-ac77-266ff0a27994', 4, '{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"4c609aba716d30a257c4e6b63c0dd5365f367b3e","updated_at":"@DAY+0@ 05:24:49+00:00"}', '@DAY+0@ 05:24:49.426721', 0, '@DAY+0@ 05:24:49.426721', '@DAY+0@ 05:24:49.82692');
INSERT INTO public.inbox VALUES (9, 'comment:org/project:1015', 4, '{"kind":"commented","repository":"org/project","number":"1","comment_id":"1015","author":"maintainer","body":"/bot reuse-pipeline","created_at":"@DAY+0@ 05:24:49+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1015","arguments":null}', '@DAY+0@ 05:24:49.453314', 0, '@DAY+0@ 05:24:49.453314', '@DAY+0@ 05:24:50.531204');
INSERT INTO public.inbox VALUES (10, 'delivery:cccd161b-dd76-4575-8102-1b9bfb2d352e', 5, '{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"5a993e12d355efeb6eae019f99f743f89081b7da","updated_at":"@DAY+0@ 05:24:51+00:00"}', '@DAY+0@ 05:24:51.627107', 0, '@DAY+0@ 05:24:51.627107', '@DAY+0@ 05:24:52.009694');
INSERT INTO public.inbox VALUES (11, 'comment:org/project:1020', 5, '{"kind":"commented","repository":"org/project","number":"2","comment_id":"1020","author":"maintainer","body":"/bot skip --comment \"in a hurry\"","created_at":"@DAY+0@ 05:24:51+00:00","url":"https://github.example.org/org/project/pull/2#issuecomment-1020","arguments":null}', '@DAY+0@ 05:24:51.64028', 0, '@DAY+0@ 05:24:51.64028', '@DAY+0@ 05:24:52.787485');
INSERT INTO public.inbox VALUES (12, 'delivery:316af65b-4cc2-4ac4-82f5-55ef91865abb', 5, '{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"5a993e12d355efeb6eae019f99f743f89081b7da","updated_at":"@DAY+0@ 05:24:53+00:00"}', '@DAY+0@ 05:24:53.743226', 0, '@DAY+0@ 05:24:53.743226', '@DAY+0@ 05:24:54.355395');
INSERT INTO public.inbox VALUES (13, 'delivery:10bfd1d1-99b6-4683-bbc3-49593c63446c', 3, '{"kind":"branch_pushed","repository":"org/project","branch":"main"}', '@DAY+0@ 05:24:53.766752', 0, '@DAY+0@ 05:24:53.766752', '@DAY+0@ 05:24:54.606381');
INSERT INTO public.inbox VALUES (14, 'debt:2', 3, '{"kind":"branch_pushed","repository":"org/project","branch":"main"}', '@DAY+0@ 05:24:54.199309', 0, '@DAY+0@ 05:24:54.199309', '@DAY+0@ 05:24:55.153611');
INSERT INTO public.inbox VALUES (19, 'merged:org/project:2', 5, '{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"5a993e12d355efeb6eae019f99f743f89081b7da","updated_at":"@DAY+0@ 05:24:53+00:00"}', '@DAY+0@ 05:25:04.710864', 0, '@DAY+0@ 05:25:04.710864', '@DAY+0@ 05:25:05.35895');
INSERT INTO public.inbox VALUES (20, 'after:8', 3, '{"kind":"branch_pushed","repository":"org/project","branch":"main"}', '@DAY+0@ 05:25:07.135823', 0, '@DAY+0@ 05:25:07.135823', '@DAY+0@ 05:25:08.053221');
INSERT INTO public.inbox VALUES (21, 'delivery:31d9a829-af28-44a9-86db-b716c77152bb', 6, '{"kind":"pull_request_changed","repository":"org/project","number":"3","head":"7fa8e5ab2442a6d6c98f3b406da88022499e4f23","updated_at":"@DAY+0@ 05:25:41+00:00"}', '@DAY+0@ 05:25:41.446493', 0, '@DAY+0@ 05:25:41.446493', '@DAY+0@ 05:25:41.735666');
INSERT INTO public.inbox VALUES (22, 'comment:org/project:1030', 6, '{"kind":"commented","repository":"org/project","number":"3","comment_id":"1030","author":"maintainer","body":"/bot run --add-multi-gpu-test","created_at":"@DAY+0@ 05:25:41+00:00","url":"https://github.example.org/org/project/pull/3#issuecomment-1030","arguments":null}', '@DAY+0@ 05:25:41.487001', 0, '@DAY+0@ 05:25:41.487001', '@DAY+0@ 05:25:42.731246');
INSERT INTO public.inbox VALUES (23, 'delivery:c433242e-d41a-4429-b9e1-fb763635fc2a', 7, '{"kind":"pull_request_changed","repository":"org/project","number":"4","head":"9e3c96787d77ff9a1d2b51888646c51f2c7b0199","updated_at":"@DAY+0@ 05:25:45+00:00"}', '@DAY+0@ 05:25:46.186267', 0, '@DAY+0@ 05:25:46.186267', '@DAY+0@ 05:25:46.620118');
INSERT INTO public.inbox VALUES (24, 'comment:org/project:1034', 7, '{"kind":"commented","repository":"org/project","number":"4","comment_id":"1034","author":"maintainer","body":"/bot run --skip-test","created_at":"@DAY+0@ 05:25:46+00:00","url":"https://github.example.org/org/project/pull/4#issuecomment-1034","arguments":null}', '@DAY+0@ 05:25:46.236242', 0, '@DAY+0@ 05:25:46.236242', '@DAY+0@ 05:25:47.600852');
INSERT INTO public.inbox VALUES (25, 'delivery:3f3232c0-f299-461b-9ece-baec0c11df50', 8, '{"kind":"pull_request_changed","repository":"org/project","number":"5","head":"e667b02962bd6a7bd64fd6e8bdb2e53551026d6e","updated_at":"@DAY+0@ 05:25:48+00:00"}', '@DAY+0@ 05:25:48.674872', 0, '@DAY+0@ 05:25:48.674872', '@DAY+0@ 05:25:49.105467');
INSERT INTO public.inbox VALUES (26, 'comment:org/project:1038', 8, '{"kind":"commented","repository":"org/project","number":"5","comment_id":"1038","author":"maintainer","body":"/bot help","created_at":"@DAY+0@ 05:25:48+00:00","url":"https://github.example.org/org/project/pull/5#issuecomment-1038","arguments":null}', '@DAY+0@ 05:25:48.699438', 0, '@DAY+0@ 05:25:48.699438', '@DAY+0@ 05:25:49.240573');
INSERT INTO public.inbox VALUES (28, 'comment:org/project:1041', 9, '{"kind":"commented","repository":"org/project","number":"6","comment_id":"1041","author":"maintainer","body":"/bot skip --comment \"only a comment\"","created_at":"@DAY+0@ 05:25:49+00:00","url":"https://github.example.org/org/project/pull/6#issuecomment-1041","arguments":null}', '@DAY+0@ 05:25:49.799501', 0, '@DAY+0@ 05:25:49.799501', NULL);
INSERT INTO public.inbox VALUES (27, 'delivery:618223d2-16bd-443a-aa59-20933549141f', 9, '{"kind":"pull_request_changed","repository":"org/project","number":"6","head":"6e3244ce12c0a5c8186be336e22097dc63ceed8a","updated_at":"@DAY+0@ 05:25:49+00:00"}', '@DAY+0@ 05:25:49.747374', 1, '@DAY+0@ 05:25:51.015064', NULL);
INSERT INTO public.inbox VALUES (29, 'terminal:c52c072a9721495d94b397df60647b4e', 2, '{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"topic","comment_id":"c52c072a9721495d94b397df60647b4e","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:25:57.984689+00:00","url":null,"arguments":["status","--json"]}', '@DAY+0@ 05:25:57.984689', 0, '@DAY+0@ 05:25:57.984689', '@DAY+0@ 05:25:58.451366');


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.jobs VALUES ('d34d8eddf1cb449ca59d', 1, 1, 'verdict', 'CPU-Build', 'cpu', 0, 'b029cbb48d9eb5405f566750f908b9a764d06c27', 0, false, '{"version":1,"id":"d34d8eddf1cb449ca59d","stage":"CPU-Build","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"b029cbb48d9eb5405f566750f908b9a764d06c27","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:23:27.586818', '@DAY+0@ 05:23:28.115205', NULL, '@DAY+0@ 05:23:29.559445', NULL, false, 0.474, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('64e2fe37160a4d2a8786', 1, 1, 'verdict', 'H100-PyTorch-1', 'h100', 1, 'b029cbb48d9eb5405f566750f908b9a764d06c27', 1, false, '{"version":1,"id":"64e2fe37160a4d2a8786","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"b029cbb48d9eb5405f566750f908b9a764d06c27","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["d34d8eddf1cb449ca59d"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_core.py -k \"not slow\"":"5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'ended', 1, '@DAY+0@ 05:23:27.587411', '@DAY+0@ 05:23:29.864835', NULL, '@DAY+0@ 05:23:33.225458', NULL, false, 2.554, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('1292b288833e49bc8d5e', 2, 2, 'verdict', 'CPU-Build', 'cpu', 0, '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 0, false, '{"version":1,"id":"1292b288833e49bc8d5e","stage":"CPU-Build","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"7efd0adfa699ec70d05dc4007feb68b5b8459c93","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:23:39.750723', '@DAY+0@ 05:23:40.155664', NULL, '@DAY+0@ 05:23:40.975229', NULL, false, 0.276, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('5b4d7aa992e3477c8b55', 2, 2, 'verdict', 'H100-PyTorch-1', 'h100', 1, '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 1, false, '{"version":1,"id":"5b4d7aa992e3477c8b55","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"7efd0adfa699ec70d05dc4007feb68b5b8459c93","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["1292b288833e49bc8d5e"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_llama.py":"0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'ended', 1, '@DAY+0@ 05:23:39.751489', '@DAY+0@ 05:23:41.276132', NULL, '@DAY+0@ 05:23:49.828805', NULL, false, 7.923, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('6f05adc0146347fcb0fa', 3, 3, 'verdict', 'CPU-Build', 'cpu', 0, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 0, false, '{"version":1,"id":"6f05adc0146347fcb0fa","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:24:05.944413', '@DAY+0@ 05:24:06.76356', NULL, '@DAY+0@ 05:24:08.275448', NULL, false, 0.261, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('4fc968b0db3d4a29bdbd', 3, 3, 'verdict', 'H100-PyTorch-1', 'h100', 1, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 1, false, '{"version":1,"id":"4fc968b0db3d4a29bdbd","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["6f05adc0146347fcb0fa"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_core.py -k \"not slow\"":"5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'ended', 1, '@DAY+0@ 05:24:05.94503', '@DAY+0@ 05:24:09.160993', NULL, '@DAY+0@ 05:24:13.136876', NULL, false, 3.132, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('f41a7cdcb59449349204', 3, 3, 'probe', 'H100-PyTorch-Post-Merge-Probe', 'h100', 1, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 6, false, '{"version":1,"id":"f41a7cdcb59449349204","stage":"H100-PyTorch-Post-Merge-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[{"pattern":"test_long.py","marker":"SKIP","reason":"too slow","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["6f05adc0146347fcb0fa"],"timeout_seconds":86400.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{}', 'ended', 1, '@DAY+0@ 05:24:06.112434', '@DAY+0@ 05:24:18.421737', NULL, '@DAY+0@ 05:24:22.91713', NULL, false, 3.123, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('c07a9e31aaa54be4af58', 4, 5, 'verdict', 'CPU-Build', 'cpu', 0, 'c48951e46c50d231fb60548d11c157862224410f', 0, false, '{"version":1,"id":"c07a9e31aaa54be4af58","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"c48951e46c50d231fb60548d11c157862224410f","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:24:38.61918', '@DAY+0@ 05:24:39.052457', NULL, '@DAY+0@ 05:24:40.117777', NULL, false, 0.202, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('b86f1805a67a4e018dc8', 3, 8, 'verdict', 'H100-PyTorch-Post-Merge-1', 'h100', 1, '30c2b087bedbf0bcdc81afc24517370c917703d7', 2, false, '{"version":1,"id":"b86f1805a67a4e018dc8","stage":"H100-PyTorch-Post-Merge-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["b24987fd10944bc393a5"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_long.py":"e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76"}', 'ended', 1, '@DAY+0@ 05:24:54.651916', '@DAY+0@ 05:24:57.319145', NULL, '@DAY+0@ 05:25:06.3931', NULL, false, 8.162, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('73263bd4110c450dba72', 3, 3, 'verdict', 'DGX_H100-2_GPUs-PyTorch-1', 'h100', 2, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 3, false, '{"version":1,"id":"73263bd4110c450dba72","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["6f05adc0146347fcb0fa"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_parallel.py":"8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b"}', 'ended', 1, '@DAY+0@ 05:24:05.945536', '@DAY+0@ 05:24:13.776647', NULL, '@DAY+0@ 05:24:17.507169', NULL, false, 2.195, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('d64d258a03c84192bede', 3, 3, 'probe', 'H100-PyTorch-Probe', 'h100', 1, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 5, false, '{"version":1,"id":"d64d258a03c84192bede","stage":"H100-PyTorch-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["6f05adc0146347fcb0fa"],"timeout_seconds":1800.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{}', 'ended', 1, '@DAY+0@ 05:24:06.112434', '@DAY+0@ 05:24:18.326326', NULL, '@DAY+0@ 05:24:22.755245', NULL, false, 3.206, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('460d6e262f4d40bd9b6b', 4, 4, 'verdict', 'CPU-Build', 'cpu', 0, 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', 0, false, '{"version":1,"id":"460d6e262f4d40bd9b6b","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"f55aa7b27966b13ee5d237f2f64f9ebcdf52358f","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:24:24.530508', '@DAY+0@ 05:24:25.423819', NULL, '@DAY+0@ 05:24:26.631248', NULL, false, 0.211, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('b24987fd10944bc393a5', 3, 8, 'verdict', 'CPU-Build', 'cpu', 0, '30c2b087bedbf0bcdc81afc24517370c917703d7', 0, false, '{"version":1,"id":"b24987fd10944bc393a5","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:24:54.651167', '@DAY+0@ 05:24:55.41937', NULL, '@DAY+0@ 05:24:56.582334', NULL, false, 0.247, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('3a72d7798d14448aa925', 4, 4, 'verdict', 'H100-PyTorch-1', 'h100', 1, 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', 1, false, '{"version":1,"id":"3a72d7798d14448aa925","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"f55aa7b27966b13ee5d237f2f64f9ebcdf52358f","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["460d6e262f4d40bd9b6b"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_llama.py":"0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'ended', 1, '@DAY+0@ 05:24:24.531183', '@DAY+0@ 05:24:27.194969', NULL, '@DAY+0@ 05:24:35.751166', NULL, false, 7.781, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('abb45f088e934657992a', 4, 5, 'verdict', 'H100-PyTorch-1', 'h100', 1, 'c48951e46c50d231fb60548d11c157862224410f', 1, false, '{"version":1,"id":"abb45f088e934657992a","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"c48951e46c50d231fb60548d11c157862224410f","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false},{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["c07a9e31aaa54be4af58"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_llama.py":"d166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f","test_core.py -k \"not slow\"":"b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b"}', 'ended', 1, '@DAY+0@ 05:24:38.619648', '@DAY+0@ 05:24:40.556343', NULL, '@DAY+0@ 05:24:47.578929', NULL, false, 5.581, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('dc6a5ad6db644b2e803b', 7, 11, 'verdict', 'CPU-Build', 'cpu', 0, '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', 0, false, '{"version":1,"id":"dc6a5ad6db644b2e803b","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"9e3c96787d77ff9a1d2b51888646c51f2c7b0199","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f"}', 'ready', 1, '@DAY+0@ 05:25:47.719201', NULL, NULL, NULL, NULL, false, 0, NULL, NULL, '[]', NULL);
INSERT INTO public.jobs VALUES ('1dba10c002c24ac28090', 3, 8, 'verdict', 'DGX_H100-2_GPUs-PyTorch-1', 'h100', 2, '30c2b087bedbf0bcdc81afc24517370c917703d7', 3, false, '{"version":1,"id":"1dba10c002c24ac28090","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"test_parallel.py":"2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b"}', 'ended', 1, '@DAY+0@ 05:24:54.652137', NULL, '@DAY+0@ 05:25:06.879295', '@DAY+0@ 05:25:06.879295', NULL, false, 0, NULL, NULL, '[]', NULL);
INSERT INTO public.jobs VALUES ('37b2b0d02e6f4a4aaa37', 3, 8, 'verdict', 'H100-PyTorch-1', 'h100', 1, '30c2b087bedbf0bcdc81afc24517370c917703d7', 1, false, '{"version":1,"id":"37b2b0d02e6f4a4aaa37","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["b24987fd10944bc393a5"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_core.py -k \"not slow\"":"68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'ended', 1, '@DAY+0@ 05:24:54.651613', '@DAY+0@ 05:24:57.191666', NULL, '@DAY+0@ 05:25:01.434833', NULL, false, 3.188, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('1692682e664b4c9aa924', 3, 8, 'probe', 'H100-PyTorch-Probe', 'h100', 1, '30c2b087bedbf0bcdc81afc24517370c917703d7', 5, false, '{"version":1,"id":"1692682e664b4c9aa924","stage":"H100-PyTorch-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["b24987fd10944bc393a5"],"timeout_seconds":1800.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{}', 'ended', 1, '@DAY+0@ 05:24:54.735354', '@DAY+0@ 05:25:07.435283', NULL, '@DAY+0@ 05:25:12.790056', NULL, false, 3.373, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('c7a84e12bdd740deb64c', 3, 9, 'verdict', 'H100-PyTorch-Post-Merge-1', 'h100', 1, '30c2b087bedbf0bcdc81afc24517370c917703d7', 2, false, '{"version":1,"id":"c7a84e12bdd740deb64c","stage":"H100-PyTorch-Post-Merge-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["b24987fd10944bc393a5"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_long.py":"e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76"}', 'ended', 1, '@DAY+0@ 05:25:08.221591', '@DAY+0@ 05:25:09.657986', NULL, '@DAY+0@ 05:25:19.434698', NULL, false, 8.912, 'node-1', '{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}', '[]', NULL);
INSERT INTO public.jobs VALUES ('5ce8cb2310bf4d72a607', 3, 9, 'verdict', 'DGX_H100-2_GPUs-PyTorch-1', 'h100', 2, '30c2b087bedbf0bcdc81afc24517370c917703d7', 3, false, '{"version":1,"id":"5ce8cb2310bf4d72a607","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"30c2b087bedbf0bcdc81afc24517370c917703d7","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"test_parallel.py":"2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b"}', 'ended', 1, '@DAY+0@ 05:25:08.22201', NULL, '@DAY+0@ 05:25:19.951241', '@DAY+0@ 05:25:19.951241', NULL, false, 0, NULL, NULL, '[]', NULL);
INSERT INTO public.jobs VALUES ('85397df310fb4eb29aa8', 6, 10, 'verdict', 'DGX_H100-2_GPUs-PyTorch-1', 'h100', 2, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 2, false, '{"version":1,"id":"85397df310fb4eb29aa8","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7fa8e5ab2442a6d6c98f3b406da88022499e4f23","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"test_parallel.py":"3f05da713b18531d6b9b7b22242e34c3..52ce5d338fa3be32e089a783a9c6a49b"}', 'blocked', 1, '@DAY+0@ 05:25:42.868556', NULL, NULL, NULL, NULL, false, 0, NULL, NULL, '[]', NULL);
INSERT INTO public.jobs VALUES ('a4c8ffdb274e41799cd3', 6, 10, 'verdict', 'CPU-Build', 'cpu', 0, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 0, false, '{"version":1,"id":"a4c8ffdb274e41799cd3","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7fa8e5ab2442a6d6c98f3b406da88022499e4f23","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}', '{"CPU-Build":"cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f"}', 'ended', 1, '@DAY+0@ 05:25:42.867787', '@DAY+0@ 05:25:43.574249', NULL, '@DAY+0@ 05:25:45.011032', NULL, false, 0.22, 'node-1', '{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}', '["dist/core.whl"]', NULL);
INSERT INTO public.jobs VALUES ('3e035a5a597c4be0b7e6', 6, 10, 'verdict', 'H100-PyTorch-1', 'h100', 1, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 1, false, '{"version":1,"id":"3e035a5a597c4be0b7e6","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7fa8e5ab2442a6d6c98f3b406da88022499e4f23","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["a4c8ffdb274e41799cd3"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}', '{"test_llama.py":"a1eb88e15bf8ba3b9f5e0a821e7f4f9b.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}', 'submitted', 1, '@DAY+0@ 05:25:42.868247', '@DAY+0@ 05:25:45.702043', NULL, NULL, NULL, false, 0, NULL, NULL, '[]', NULL);


--
-- Data for Name: known_failures; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.known_failures VALUES (3, 'h100', 'test_long.py::test_size', 'AssertionError: assert N == N');


--
-- Data for Name: latest_results; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.latest_results VALUES (1, 'cpu', 'CPU-Build', 1);
INSERT INTO public.latest_results VALUES (1, 'h100', 'test_core.py -k "not slow"', 2);
INSERT INTO public.latest_results VALUES (1, 'h100', 'test_llama.py', 3);
INSERT INTO public.latest_results VALUES (2, 'cpu', 'CPU-Build', 4);
INSERT INTO public.latest_results VALUES (2, 'h100', 'test_llama.py', 5);
INSERT INTO public.latest_results VALUES (3, 'h100', 'test_parallel.py', 9);
INSERT INTO public.latest_results VALUES (4, 'cpu', 'CPU-Build', 12);
INSERT INTO public.latest_results VALUES (4, 'h100', 'test_llama.py', 13);
INSERT INTO public.latest_results VALUES (4, 'h100', 'test_core.py -k "not slow"', 14);
INSERT INTO public.latest_results VALUES (3, 'cpu', 'CPU-Build', 15);
INSERT INTO public.latest_results VALUES (3, 'h100', 'test_core.py -k "not slow"', 16);
INSERT INTO public.latest_results VALUES (3, 'h100', 'test_llama.py', 17);
INSERT INTO public.latest_results VALUES (3, 'h100', 'test_long.py', 19);
INSERT INTO public.latest_results VALUES (6, 'cpu', 'CPU-Build', 20);


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.leases VALUES ('retention in terminals', 'ae22529eaab2424798f78555b02ad87f', '@DAY+0@ 06:23:25.960784');
INSERT INTO public.leases VALUES ('retention', '059a365a61a5414eac6e573df140e436', '@DAY+0@ 06:24:04.00889');


--
-- Data for Name: needs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.needs VALUES (1, 1, 'CPU-Build', '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', 'run', '["new",""]', 'd34d8eddf1cb449ca59d', 1, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (2, 2, 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'run', '["new",""]', '64e2fe37160a4d2a8786', 2, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (3, 2, 'test_llama.py', 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["new",""]', '64e2fe37160a4d2a8786', 3, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (5, 4, 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'reused', NULL, NULL, 2, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (4, 3, 'CPU-Build', '5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/llama.py"]', '1292b288833e49bc8d5e', 4, NULL, false, '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', NULL, NULL);
INSERT INTO public.needs VALUES (6, 4, 'test_llama.py', '0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["file","lib/llama.py"]', '5b4d7aa992e3477c8b55', 5, NULL, false, 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', NULL, '{"test_llama.py::test_works":"this_change"}');
INSERT INTO public.needs VALUES (10, 7, 'test_long.py', 'c5c517de59a4d66a8ca0dd9b5ff04ff6.82786313df60b78e67bf43c71601ea42.6e00441e8790fd3da6972e10a75e2e76', 'waived', NULL, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (7, 5, 'CPU-Build', '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', 'run', '["new",""]', '6f05adc0146347fcb0fa', 6, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (8, 6, 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'run', '["new",""]', '4fc968b0db3d4a29bdbd', 7, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (9, 6, 'test_llama.py', 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["new",""]', '4fc968b0db3d4a29bdbd', 8, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (11, 8, 'test_parallel.py', '8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b', 'run', '["new",""]', '73263bd4110c450dba72', 9, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (13, 10, 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'reused', NULL, NULL, 7, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (12, 9, 'CPU-Build', '5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/llama.py"]', '460d6e262f4d40bd9b6b', 10, NULL, false, '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', NULL, NULL);
INSERT INTO public.needs VALUES (14, 10, 'test_llama.py', '0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["file","lib/llama.py"]', '3a72d7798d14448aa925', 11, NULL, false, 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', NULL, '{"test_llama.py::test_works":"this_change"}');
INSERT INTO public.needs VALUES (15, 11, 'CPU-Build', 'a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/core.py"]', 'c07a9e31aaa54be4af58', 12, NULL, false, '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', NULL, NULL);
INSERT INTO public.needs VALUES (16, 12, 'test_llama.py', 'd166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["failed","4"]', 'abb45f088e934657992a', 13, NULL, false, 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', NULL, NULL);
INSERT INTO public.needs VALUES (17, 12, 'test_core.py -k "not slow"', 'b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'run', '["file","lib/core.py"]', 'abb45f088e934657992a', 14, NULL, false, '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', NULL, NULL);
INSERT INTO public.needs VALUES (18, 13, 'CPU-Build', 'a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f', 'reused', NULL, NULL, 12, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (19, 14, 'test_core.py -k "not slow"', 'b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'reused', NULL, NULL, 14, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (20, 14, 'test_llama.py', 'd166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'reused', NULL, NULL, 13, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (25, 18, 'test_parallel.py', '2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b', 'run', '["file","lib/core.py"]', '1dba10c002c24ac28090', NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (21, 15, 'CPU-Build', '6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/core.py"]', 'b24987fd10944bc393a5', 15, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (22, 16, 'test_core.py -k "not slow"', '68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'run', '["file","lib/core.py"]', '37b2b0d02e6f4a4aaa37', 16, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (23, 16, 'test_llama.py', '273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["file","lib/core.py"]', '37b2b0d02e6f4a4aaa37', 17, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (24, 17, 'test_long.py', 'e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76', 'run', '["new",""]', 'b86f1805a67a4e018dc8', 18, NULL, false, NULL, NULL, '{"test_long.py::test_size":"unknown"}');
INSERT INTO public.needs VALUES (26, 19, 'CPU-Build', '6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f', 'reused', NULL, NULL, 15, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (27, 20, 'test_core.py -k "not slow"', '68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'reused', NULL, NULL, 16, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (28, 20, 'test_llama.py', '273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'reused', NULL, NULL, 17, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (30, 22, 'test_parallel.py', '2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b', 'run', '["file","lib/core.py"]', '5ce8cb2310bf4d72a607', NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (29, 21, 'test_long.py', 'e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76', 'run', '["failed","8"]', 'c7a84e12bdd740deb64c', 19, NULL, false, NULL, NULL, '{"test_long.py::test_size":"unknown"}');
INSERT INTO public.needs VALUES (32, 24, 'test_core.py -k "not slow"', '68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'reused', NULL, NULL, 16, NULL, false, NULL, NULL, NULL);
INSERT INTO public.needs VALUES (33, 24, 'test_llama.py', 'a1eb88e15bf8ba3b9f5e0a821e7f4f9b.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'run', '["file","lib/llama.py"]', '3e035a5a597c4be0b7e6', NULL, NULL, false, '273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', NULL, NULL);
INSERT INTO public.needs VALUES (31, 23, 'CPU-Build', 'cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/llama.py"]', 'a4c8ffdb274e41799cd3', 20, NULL, false, '6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f', NULL, NULL);
INSERT INTO public.needs VALUES (35, 26, 'CPU-Build', '828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f', 'run', '["file","lib/llama.py"]', 'dc6a5ad6db644b2e803b', NULL, NULL, false, '6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f', NULL, NULL);
INSERT INTO public.needs VALUES (34, 25, 'test_parallel.py', '3f05da713b18531d6b9b7b22242e34c3..52ce5d338fa3be32e089a783a9c6a49b', 'run', '["file","lib/core.py"]', '85397df310fb4eb29aa8', NULL, NULL, false, '2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b', NULL, NULL);


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outbox VALUES (3, 'pipeline:1:end', 1, NULL, 'PR_Github #1 [ run ] completed with state SUCCESS. Commit: b029cbb
L0_MergeRequest_PR pipeline #1 completed with status: ''SUCCESS''

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 2 passed, 1 skipped, 2 waived in 0 s |

Gate: **success**. `PR_Github #1: 3 passed, 0 failed, 1 skipped, 2 waived`

GPU-minutes: 0.0 spent, 0.0 saved by reuse.', NULL, true, NULL, '<!-- stagebot:44650ca90bc6d200 -->', 'terminal', 1, 0, NULL, '@DAY+0@ 05:23:33.79207');
INSERT INTO public.outbox VALUES (22, 'debt:2', 5, NULL, 'After the merge, PR_Github #9 ran what PR_Github #7 left unproven, on `main` at 30c2b08: 3 entries passed, 0 failed.', NULL, true, NULL, '<!-- stagebot:7096dd5da01a7bdb -->', '1028', 1, 0, NULL, '@DAY+0@ 05:25:20.667971');
INSERT INTO public.outbox VALUES (1, 'status:@FOLDER@/checkout/.git:b029cbb48d9eb5405f566750f908b9a764d06c27:stagebot/post-merge', 1, 'b029cbb48d9eb5405f566750f908b9a764d06c27', NULL, '{"context":"stagebot/post-merge","state":"success","description":"PR_Github #1: 3 passed, 0 failed, 1 skipped, 2 waived","url":null}', true, NULL, '<!-- stagebot:a47a180bbb1f1d7c -->', NULL, 3, 0, NULL, '@DAY+0@ 05:23:33.682981');
INSERT INTO public.outbox VALUES (2, 'pipeline:1:start', 1, NULL, 'PR_Github #1 [ run ] triggered by Bot. Commit: b029cbb

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 2 passed, 1 skipped, 2 waived in 0 s |', NULL, false, NULL, '<!-- stagebot:736ae03cbea29037 -->', 'terminal', 6, 0, NULL, '@DAY+0@ 05:23:33.731647');
INSERT INTO public.outbox VALUES (4, 'status:@FOLDER@/checkout/.git:7efd0adfa699ec70d05dc4007feb68b5b8459c93:stagebot', 2, '7efd0adfa699ec70d05dc4007feb68b5b8459c93', NULL, '{"context":"stagebot","state":"failure","description":"PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works","url":null}', true, NULL, '<!-- stagebot:8d61117c504006ec -->', NULL, 3, 0, NULL, '@DAY+0@ 05:23:50.483162');
INSERT INTO public.outbox VALUES (5, 'pipeline:2:start', 2, NULL, 'PR_Github #2 [ run ] triggered by Bot. Commit: 7efd0ad

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |', NULL, false, NULL, '<!-- stagebot:4a3d2f8dd188520f -->', 'terminal', 6, 0, NULL, '@DAY+0@ 05:23:50.579782');
INSERT INTO public.outbox VALUES (6, 'pipeline:2:end', 2, NULL, 'PR_Github #2 [ run ] completed with state FAILURE. Commit: 7efd0ad
L0_MergeRequest_PR pipeline #2 completed with status: ''FAILURE''

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |

Gate: **failure**. `PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.', NULL, true, NULL, '<!-- stagebot:a4f87e0e68987e42 -->', 'terminal', 1, 0, NULL, '@DAY+0@ 05:23:50.671256');
INSERT INTO public.outbox VALUES (7, 'status:org/project:d05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc:stagebot/post-merge', 3, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', NULL, '{"context":"stagebot/post-merge","state":"success","description":"PR_Github #3: 4 passed, 0 failed, 1 skipped, 3 waived","url":null}', true, NULL, '<!-- stagebot:6dd91cbe09cdfbe5 -->', NULL, 2, 0, NULL, '@DAY+0@ 05:24:18.25278');
INSERT INTO public.outbox VALUES (9, 'pipeline:4:start', 4, NULL, 'PR_Github #4 [ run ] triggered by Bot. Commit: f55aa7b [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1005)

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 3 |', NULL, false, NULL, '<!-- stagebot:64855859f3a05354 -->', '1007', 6, 0, NULL, '@DAY+0@ 05:24:36.895006');
INSERT INTO public.outbox VALUES (8, 'status:org/project:f55aa7b27966b13ee5d237f2f64f9ebcdf52358f:stagebot', 4, 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', NULL, '{"context":"stagebot","state":"failure","description":"PR_Github #4: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works","url":null}', true, NULL, '<!-- stagebot:641d53239905e492 -->', NULL, 3, 0, NULL, '@DAY+0@ 05:24:36.73674');
INSERT INTO public.outbox VALUES (10, 'pipeline:4:end', 4, NULL, 'PR_Github #4 [ run ] completed with state FAILURE. Commit: f55aa7b
L0_MergeRequest_PR pipeline #4 completed with status: ''FAILURE''

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 3 |

Gate: **failure**. `PR_Github #4: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.', NULL, true, NULL, '<!-- stagebot:ea41c75493dceb12 -->', '1009', 1, 0, NULL, '@DAY+0@ 05:24:37.263499');
INSERT INTO public.outbox VALUES (11, 'status:org/project:c48951e46c50d231fb60548d11c157862224410f:stagebot', 4, 'c48951e46c50d231fb60548d11c157862224410f', NULL, '{"context":"stagebot","state":"success","description":"PR_Github #5: 2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived","url":null}', true, NULL, '<!-- stagebot:2f972a0b90342b32 -->', NULL, 3, 0, NULL, '@DAY+0@ 05:24:48.639095');
INSERT INTO public.outbox VALUES (12, 'pipeline:5:start', 4, NULL, 'PR_Github #5 [ run ] triggered by Bot. Commit: c48951e [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1010)

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 1 flaky, 1 passed, 1 skipped, 2 waived in 0 s |', NULL, false, NULL, '<!-- stagebot:e046e286a1bfa2fd -->', '1012', 6, 0, NULL, '@DAY+0@ 05:24:48.908993');
INSERT INTO public.outbox VALUES (14, 'status:org/project:4c609aba716d30a257c4e6b63c0dd5365f367b3e:stagebot', 4, '4c609aba716d30a257c4e6b63c0dd5365f367b3e', NULL, '{"context":"stagebot","state":"success","description":"Pipeline 5 reused by maintainer","url":null}', true, NULL, '<!-- stagebot:8c995b50598c2d4b -->', NULL, 2, 0, NULL, '@DAY+0@ 05:24:51.074771');
INSERT INTO public.outbox VALUES (18, 'pipeline:7:start', 5, NULL, 'PR_Github #7 [ skip ] triggered by Bot. Commit: 5a993e1 [Link to invocation](https://github.example.org/org/project/pull/2#issuecomment-1020)', NULL, false, NULL, '<!-- stagebot:ad098a67aabc4be5 -->', '1022', 1, 0, NULL, '@DAY+0@ 05:24:53.258775');
INSERT INTO public.outbox VALUES (19, 'pipeline:7:end', 5, NULL, 'PR_Github #7 [ skip ] completed with state SUCCESS. Commit: 5a993e1
Skipping testing for commit 5a993e1

Stored as an override by `maintainer`: `in a hurry`

This goes untested, and runs after the merge:

- `CPU-Build`
- `H100-PyTorch`: `test_core.py -k "not slow"`, `test_llama.py`

- Waivers lifted: `test_long.py SKIP (too slow)`.', NULL, true, NULL, '<!-- stagebot:5845f2a4865539a2 -->', '1023', 1, 0, NULL, '@DAY+0@ 05:24:53.430314');
INSERT INTO public.outbox VALUES (13, 'pipeline:5:end', 4, NULL, 'PR_Github #5 [ run ] completed with state SUCCESS. Commit: c48951e
L0_MergeRequest_PR pipeline #5 completed with status: ''SUCCESS''

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 1 flaky, 1 passed, 1 skipped, 2 waived in 0 s |

- Flaky, passed only on a retry: `test_core.py::test_flaky (1 time so far)`.

Gate: **success**. `PR_Github #5: 2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.', NULL, true, NULL, '<!-- stagebot:3739e41bd2826e01 -->', '1014', 1, 0, NULL, '@DAY+0@ 05:24:49.156941');
INSERT INTO public.outbox VALUES (15, 'pipeline:6:start', 4, NULL, 'PR_Github #6 [ reuse-pipeline ] triggered by Bot. Commit: 4c609ab [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1015)', NULL, false, NULL, '<!-- stagebot:e827496a0c559726 -->', '1017', 1, 0, NULL, '@DAY+0@ 05:24:51.183876');
INSERT INTO public.outbox VALUES (16, 'pipeline:6:end', 4, NULL, 'PR_Github #6 [ reuse-pipeline ] completed with state SUCCESS. Commit: 4c609ab
Reusing PR_Github #5 for commit 4c609ab

Stored as an override by `maintainer`.

Proven unchanged: `CPU-Build`, `H100-PyTorch`.', NULL, true, NULL, '<!-- stagebot:657b580053d89223 -->', '1018', 1, 0, NULL, '@DAY+0@ 05:24:51.364077');
INSERT INTO public.outbox VALUES (21, 'pipeline:8:failures', 3, '30c2b087bedbf0bcdc81afc24517370c917703d7', 'PR_Github #8 [ post-merge ] completed with state FAILURE. Commit: 30c2b08
L0_MergeRequest_PR pipeline #8 completed with status: ''FAILURE''

New on `main`. Each failure is reported once, until it passes again.

**The cause is unknown** (`unknown`, 1 failure)

```
H100-PyTorch-Post-Merge-1
  test_long.py::test_size
    AssertionError: assert 2 == 1
    +  where 2 = core.SIZE
```

Fix it, or revert the commit that broke it. To reproduce it:

```
stagebot run --stage-list H100-PyTorch-Post-Merge --test test_long.py::test_size
```

To waive it, add to `test_lists/waives.txt`:

```
full:sm90/test_long.py::test_size SKIP (unknown in pipeline 8)
```

Suspect commits:

```
30c2b08 Change 7
```', NULL, true, NULL, '<!-- stagebot:0a6eae8e6eee8faa -->', '1026', 1, 0, NULL, '@DAY+0@ 05:25:09.568395');
INSERT INTO public.outbox VALUES (17, 'status:org/project:5a993e12d355efeb6eae019f99f743f89081b7da:stagebot', 5, '5a993e12d355efeb6eae019f99f743f89081b7da', NULL, '{"context":"stagebot","state":"success","description":"Testing skipped by maintainer: in a hurry","url":null}', true, NULL, '<!-- stagebot:0963f798cd6d36d5 -->', NULL, 2, 0, NULL, '@DAY+0@ 05:24:53.111334');
INSERT INTO public.outbox VALUES (20, 'status:org/project:30c2b087bedbf0bcdc81afc24517370c917703d7:stagebot/post-merge', 3, '30c2b087bedbf0bcdc81afc24517370c917703d7', NULL, '{"context":"stagebot/post-merge","state":"failure","description":"PR_Github #9: 3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size","url":null}', true, NULL, '<!-- stagebot:a2f90f42dbb3a183 -->', NULL, 4, 0, NULL, '@DAY+0@ 05:25:20.458363');
INSERT INTO public.outbox VALUES (23, 'status:org/project:7fa8e5ab2442a6d6c98f3b406da88022499e4f23:stagebot', 6, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', NULL, '{"context":"stagebot","state":"pending","description":"PR_Github #10: running","url":null}', true, NULL, '<!-- stagebot:c19d367f1424214c -->', NULL, 2, 0, NULL, '@DAY+0@ 05:25:43.545261');
INSERT INTO public.outbox VALUES (24, 'pipeline:10:start', 6, NULL, 'PR_Github #10 [ run ] triggered by Bot. Commit: 7fa8e5a [Link to invocation](https://github.example.org/org/project/pull/3#issuecomment-1030)

| Stage                       | State   | Details |
| --------------------------- | ------- | ------- |
| `CPU-Build`                 | passed  | 1 passed in 0 s |
| `H100-PyTorch-1`            | running | 1 entry to run; 1 entry reused from pipeline 8 |
| `DGX_H100-2_GPUs-PyTorch-1` | waiting | 1 entry to run |', NULL, false, NULL, '<!-- stagebot:dcdb3d611637af76 -->', '1032', 5, 0, '@DAY+0@ 05:26:03.811145', '@DAY+0@ 05:25:43.811145');
INSERT INTO public.outbox VALUES (25, 'status:org/project:9e3c96787d77ff9a1d2b51888646c51f2c7b0199:stagebot', 7, '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', NULL, '{"context":"stagebot","state":"pending","description":"Not tested yet; waiting for /bot run","url":null}', true, NULL, '<!-- stagebot:d1dd543bfc2c713b -->', NULL, 1, 0, NULL, '@DAY+0@ 05:25:48.287034');
INSERT INTO public.outbox VALUES (26, 'pipeline:11:start', 7, NULL, 'PR_Github #11 [ run ] triggered by Bot. Commit: 9e3c967 [Link to invocation](https://github.example.org/org/project/pull/4#issuecomment-1034)

This is a partial run (`--skip-test`), so it does not set the gate.

| Stage       | State   | Details |
| ----------- | ------- | ------- |
| `CPU-Build` | waiting | 1 entry to run |', NULL, false, NULL, '<!-- stagebot:07190575b9fb6b69 -->', '1036', 2, 0, NULL, '@DAY+0@ 05:25:48.543939');
INSERT INTO public.outbox VALUES (27, 'status:org/project:e667b02962bd6a7bd64fd6e8bdb2e53551026d6e:stagebot', 8, 'e667b02962bd6a7bd64fd6e8bdb2e53551026d6e', NULL, '{"context":"stagebot","state":"pending","description":"Not tested yet; waiting for /bot run","url":null}', true, NULL, '<!-- stagebot:8216e35090e0f608 -->', NULL, 1, 0, NULL, '@DAY+0@ 05:25:49.497734');
INSERT INTO public.outbox VALUES (29, 'reply:29', 2, NULL, 'Commit 7efd0ad. Gate: **failure**. `PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

The latest pipeline is PR_Github #2 [ run ], on 7efd0ad, asked for by `the terminal''s user`: FAILURE.

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |', NULL, false, NULL, '<!-- stagebot:c8eb67d8b041e321 -->', NULL, 1, 0, '@DAY+0@ 05:25:58.485072', NULL);
INSERT INTO public.outbox VALUES (28, 'reply:26', 8, NULL, '**stagebot** runs this pull request''s tests when someone with write permission asks.

| Command                                                   | Does |
| --------------------------------------------------------- | ---- |
| `/bot run [FLAGS]`                                        | Run what has not yet passed on the same inputs. An earlier pipeline ends as ABORTED. |
| `/bot plan [FLAGS]`                                       | Say what `run` would do with the same flags, and start nothing. |
| `/bot kill`                                               | Stop the running pipeline. |
| `/bot skip --comment "REASON" [--commit SHA]`             | Turn the gate green without testing. Your name and reason are stored. |
| `/bot reuse-pipeline [--comment "REASON"] [--commit SHA]` | Let the last full pipeline that passed vouch for this commit, and stop running work. |
| `/bot status`                                             | Show the gate and the latest pipeline. |
| `/bot help`                                               | Show this help. So do `-h` and `--help`. |

| Flag of `run`                             | Does |
| ----------------------------------------- | ---- |
| `--reuse-test [ID]`                       | Reuse earlier results, as by default; with a number, only that pipeline''s. |
| `--disable-reuse-test`                    | Build and test everything again. |
| `--disable-fail-fast`                     | Let other stages go on after one fails. |
| `--add-multi-gpu-test`                    | Add the pre-merge multi-GPU stages. |
| `--post-merge`                            | Add the multi-GPU and post-merge stages. |
| `--extra-stage "A, B*"`                   | Add these stages; `*` is a wildcard. |
| `--detailed-log`                          | Log the output of every test, not only of failures. |
| `--high-priority`                         | Put its jobs at the front of the queue. |
| `--commit SHA`                            | Use this commit of the pull request, not its head. |
| `--stage-list "A, B*"`                    | (partial) Only these stages or shards. |
| `--gpu-type "H100"`                       | (partial) Only stages whose names begin with these. |
| `--test-backend "pytorch, cpp"`           | (partial) Only stages of these backends, or of none. |
| `--test PATTERN`                          | (partial) Only the tests that match; may be repeated. |
| `--repeat N`                              | Run the tests of `--test` this often, without retries. |
| `--model NAME`                            | (partial) Only these models'' tests. |
| `--only-multi-gpu-test, --multi-gpu-test` | (partial) Only the multi-GPU stages. |
| `--disable-multi-gpu-test`                | (partial) No pre-merge multi-GPU stages. |
| `--skip-test`                             | (partial) Only the build and sanity stages. |
| `--debug`                                 | (partial) Keep the workspace of the one stage in `--stage-list` open for a while. |

Flags marked (partial) make a partial run, which never sets the gate.

Where it differs from TensorRT-LLM''s bot:

- Results are reused for each entry whose inputs are unchanged, across commits too, and a new run adopts the running jobs that it needs.
- A wrong flag, stage, GPU type or backend is answered before anything starts or stops.
- A stage named without its shard number means all its shards.
- State and status always agree. INCOMPLETE means that nothing failed but a stage could not run.
- `reuse-pipeline` needs an earlier full pipeline that passed, and says what is only vouched for.
- A command may begin any line of a comment. In code or a quote it is ignored.
- `plan`, `status`, `--commit`, `--test`, `--repeat` and `--model` are new. Settings, not labels, limit who may do what.

To find the stage that runs a test, use `stagebot map --tests PATTERN` in a checkout.', NULL, false, NULL, '<!-- stagebot:9205f4cb96a36dd1 -->', NULL, 1, 1, '@DAY+0@ 05:25:50.651335', NULL);


--
-- Data for Name: outputs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outputs VALUES ('d34d8eddf1cb449ca59d', 1865, '@DAY+0@ 05:23:29.559445');
INSERT INTO public.outputs VALUES ('64e2fe37160a4d2a8786', 4885, '@DAY+0@ 05:23:33.225458');
INSERT INTO public.outputs VALUES ('1292b288833e49bc8d5e', 1865, '@DAY+0@ 05:23:40.975229');
INSERT INTO public.outputs VALUES ('5b4d7aa992e3477c8b55', 7393, '@DAY+0@ 05:23:49.828805');
INSERT INTO public.outputs VALUES ('6f05adc0146347fcb0fa', 1962, '@DAY+0@ 05:24:08.275448');
INSERT INTO public.outputs VALUES ('4fc968b0db3d4a29bdbd', 4983, '@DAY+0@ 05:24:13.136876');
INSERT INTO public.outputs VALUES ('73263bd4110c450dba72', 2697, '@DAY+0@ 05:24:17.507169');
INSERT INTO public.outputs VALUES ('d64d258a03c84192bede', 4268, '@DAY+0@ 05:24:22.755245');
INSERT INTO public.outputs VALUES ('f41a7cdcb59449349204', 2758, '@DAY+0@ 05:24:22.91713');
INSERT INTO public.outputs VALUES ('460d6e262f4d40bd9b6b', 1962, '@DAY+0@ 05:24:26.631248');
INSERT INTO public.outputs VALUES ('3a72d7798d14448aa925', 7489, '@DAY+0@ 05:24:35.751166');
INSERT INTO public.outputs VALUES ('c07a9e31aaa54be4af58', 1972, '@DAY+0@ 05:24:40.117777');
INSERT INTO public.outputs VALUES ('abb45f088e934657992a', 6748, '@DAY+0@ 05:24:47.578929');
INSERT INTO public.outputs VALUES ('b24987fd10944bc393a5', 1962, '@DAY+0@ 05:24:56.582334');
INSERT INTO public.outputs VALUES ('37b2b0d02e6f4a4aaa37', 4983, '@DAY+0@ 05:25:01.434833');
INSERT INTO public.outputs VALUES ('b86f1805a67a4e018dc8', 5714, '@DAY+0@ 05:25:06.3931');
INSERT INTO public.outputs VALUES ('1692682e664b4c9aa924', 4268, '@DAY+0@ 05:25:12.790056');
INSERT INTO public.outputs VALUES ('c7a84e12bdd740deb64c', 5715, '@DAY+0@ 05:25:19.434698');
INSERT INTO public.outputs VALUES ('a4c8ffdb274e41799cd3', 1969, '@DAY+0@ 05:25:45.011032');


--
-- Data for Name: overrides; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.overrides VALUES (1, 6, 'reuse-pipeline', 'maintainer', '', '4c609aba716d30a257c4e6b63c0dd5365f367b3e', '[]', '@DAY+0@ 05:24:50.607412', NULL, NULL);
INSERT INTO public.overrides VALUES (2, 7, 'skip', 'maintainer', 'in a hurry', '5a993e12d355efeb6eae019f99f743f89081b7da', '[["CPU-Build","CPU-Build"],["H100-PyTorch","test_core.py -k \"not slow\""],["H100-PyTorch","test_llama.py"]]', '@DAY+0@ 05:24:52.852742', 3, 9);


--
-- Data for Name: pauses; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.pauses VALUES (1, 'cpu', 'on-call', 'moving racks', '@DAY+0@ 05:25:28.491186', '@DAY+6@ 21:25:28.491186');


--
-- Data for Name: pipelines; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.pipelines VALUES (1, 1, 'run', 'b029cbb48d9eb5405f566750f908b9a764d06c27', 'main', 'the terminal''s user', NULL, 'success', true, NULL, '3 passed, 0 failed, 1 skipped, 2 waived', true, false, 1, true, '["CPU-Build","H100-PyTorch"]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, NULL, false, 2.554, 0, '@DAY+0@ 05:23:27.431005', '@DAY+0@ 05:23:33.466807');
INSERT INTO public.pipelines VALUES (5, 4, 'run', 'c48951e46c50d231fb60548d11c157862224410f', 'main', 'maintainer', 'https://github.example.org/org/project/pull/1#issuecomment-1010', 'success', true, NULL, '2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived', true, false, 7, true, '["CPU-Build","H100-PyTorch"]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{"test_core.py::test_flaky":1},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', false, 5.581, 0, '@DAY+0@ 05:24:38.579173', '@DAY+0@ 05:24:47.895206');
INSERT INTO public.pipelines VALUES (2, 2, 'run', '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 'main', 'the terminal''s user', NULL, 'failure', true, NULL, '2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works', true, false, 2, true, '["CPU-Build","H100-PyTorch"]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, 'b029cbb48d9eb5405f566750f908b9a764d06c27', false, 7.923, 0.009, '@DAY+0@ 05:23:39.679092', '@DAY+0@ 05:23:50.096458');
INSERT INTO public.pipelines VALUES (4, 4, 'run', 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', 'main', 'maintainer', 'https://github.example.org/org/project/pull/1#issuecomment-1005', 'failure', true, NULL, '2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works', true, false, 5, true, '["CPU-Build","H100-PyTorch"]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', false, 7.781, 0.023, '@DAY+0@ 05:24:24.466969', '@DAY+0@ 05:24:36.219985');
INSERT INTO public.pipelines VALUES (3, 3, 'post-merge', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 'main', 'stagebot', NULL, 'success', true, NULL, '4 passed, 0 failed, 1 skipped, 3 waived', false, false, NULL, false, '[]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, NULL, false, 13.850999999999999, 0, '@DAY+0@ 05:24:05.895092', '@DAY+0@ 05:24:17.80056');
INSERT INTO public.pipelines VALUES (7, 5, 'skip', '5a993e12d355efeb6eae019f99f743f89081b7da', 'main', 'maintainer', 'https://github.example.org/org/project/pull/2#issuecomment-1020', 'success', true, NULL, 'Testing skipped by maintainer: in a hurry', true, false, 11, false, '[]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":["test_long.py SKIP (too slow)"],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, NULL, false, 0, 0, '@DAY+0@ 05:24:52.795044', '@DAY+0@ 05:24:52.852734');
INSERT INTO public.pipelines VALUES (6, 4, 'reuse-pipeline', '4c609aba716d30a257c4e6b63c0dd5365f367b3e', 'main', 'maintainer', 'https://github.example.org/org/project/pull/1#issuecomment-1015', 'success', true, NULL, 'Pipeline 5 reused by maintainer', true, false, 9, false, '[]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', 5, 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', false, 0, 0, '@DAY+0@ 05:24:50.547151', '@DAY+0@ 05:24:50.607403');
INSERT INTO public.pipelines VALUES (10, 6, 'run', '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 'main', 'maintainer', 'https://github.example.org/org/project/pull/3#issuecomment-1030', 'running', true, NULL, 'running', true, false, 22, true, '["CPU-Build","H100-PyTorch","DGX_H100-2_GPUs-PyTorch"]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, '30c2b087bedbf0bcdc81afc24517370c917703d7', false, 0, 0, '@DAY+0@ 05:25:42.759112', NULL);
INSERT INTO public.pipelines VALUES (8, 3, 'post-merge', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'main', 'stagebot', NULL, 'failure', true, NULL, '3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size', false, false, NULL, false, '[]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":["30c2b08 Change 7"],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, NULL, false, 14.723000000000003, 0, '@DAY+0@ 05:24:54.633691', '@DAY+0@ 05:25:06.879407');
INSERT INTO public.pipelines VALUES (11, 7, 'run', '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', 'main', 'maintainer', 'https://github.example.org/org/project/pull/4#issuecomment-1034', 'running', false, NULL, 'running', true, false, 24, true, '["CPU-Build"]', '["566439fd247569d4b4f1ef5f2b6efbe1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f","828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f"]', '{"partial_flags":["--skip-test"],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, '30c2b087bedbf0bcdc81afc24517370c917703d7', false, 0, 0, '@DAY+0@ 05:25:47.627887', NULL);
INSERT INTO public.pipelines VALUES (9, 3, 'post-merge', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'main', 'stagebot', NULL, 'failure', true, NULL, '3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size', false, false, NULL, false, '[]', NULL, '{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":["30c2b08 Change 7"],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}', NULL, NULL, false, 8.912, 0.137, '@DAY+0@ 05:25:08.079235', '@DAY+0@ 05:25:19.951336');


--
-- Data for Name: probe_streaks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.probe_streaks VALUES (3, 3, 'H100-PyTorch-Post-Merge', 90, NULL, 'passed', 1, '', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', '@DAY+0@ 05:24:22.961514', '@DAY+0@ 05:24:22.961514', true);
INSERT INTO public.probe_streaks VALUES (1, 1, 'H100-PyTorch', 90, NULL, 'passed', 2, '', '30c2b087bedbf0bcdc81afc24517370c917703d7', '@DAY+0@ 05:24:22.783285', '@DAY+0@ 05:25:12.831195', true);
INSERT INTO public.probe_streaks VALUES (2, 2, 'H100-PyTorch', 90, 'llama', 'failed', 2, 'ValueError: max error 0.5', '30c2b087bedbf0bcdc81afc24517370c917703d7', '@DAY+0@ 05:24:22.783285', '@DAY+0@ 05:25:12.831195', true);


--
-- Data for Name: results; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.results VALUES (1, 1, 1, 'd34d8eddf1cb449ca59d', 'b029cbb48d9eb5405f566750f908b9a764d06c27', 'cpu', 'CPU-Build', '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.233, '[{"id":"CPU-Build","outcome":"passed","seconds":0.233,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:23:29.559445', NULL, NULL);
INSERT INTO public.results VALUES (2, 1, 1, '64e2fe37160a4d2a8786', 'b029cbb48d9eb5405f566750f908b9a764d06c27', 'h100', 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'passed', true, '', 0.009, '[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.007,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.002,"message":"no weights","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:23:33.225458', NULL, NULL);
INSERT INTO public.results VALUES (3, 1, 1, '64e2fe37160a4d2a8786', 'b029cbb48d9eb5405f566750f908b9a764d06c27', 'h100', 'test_llama.py', 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'passed', true, '', 0.135, '[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.01,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.125,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:23:33.225458', NULL, NULL);
INSERT INTO public.results VALUES (4, 2, 2, '1292b288833e49bc8d5e', '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 'cpu', 'CPU-Build', '5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.154, '[{"id":"CPU-Build","outcome":"passed","seconds":0.154,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:23:40.975229', NULL, NULL);
INSERT INTO public.results VALUES (5, 2, 2, '5b4d7aa992e3477c8b55', '7efd0adfa699ec70d05dc4007feb68b5b8459c93', 'h100', 'test_llama.py', '0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'failed', true, 'AssertionError: it broke — badly', 0.108, '[{"id":"test_llama.py::test_works","outcome":"failed","seconds":0.105,"message":"AssertionError: it broke \u2014 badly","details":"def test_works():\n        while Path(os.environ[\"SIGNALS\"], \"wait\").exists():\n            time.sleep(0.1)\n>       assert llama.WORKS, \"it broke \\N{EM DASH} badly\"\nE       AssertionError: it broke \u2014 badly\nE       assert False\nE        +  where False = llama.WORKS\n\ntests/test_llama.py:11: AssertionError","cause":"unknown","attempts":3},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.003,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:23:49.828805', NULL, NULL);
INSERT INTO public.results VALUES (6, 3, 3, '6f05adc0146347fcb0fa', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 'cpu', 'CPU-Build', '3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.026, '[{"id":"CPU-Build","outcome":"passed","seconds":0.026,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:08.275448', NULL, NULL);
INSERT INTO public.results VALUES (7, 3, 3, '4fc968b0db3d4a29bdbd', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 'h100', 'test_core.py -k "not slow"', '5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'passed', true, '', 0.023, '[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.022,"message":"no weights","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:13.136876', NULL, NULL);
INSERT INTO public.results VALUES (8, 3, 3, '4fc968b0db3d4a29bdbd', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 'h100', 'test_llama.py', 'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'passed', true, '', 0.107, '[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.106,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:24:13.136876', NULL, NULL);
INSERT INTO public.results VALUES (9, 3, 3, '73263bd4110c450dba72', 'd05b9e1bd2d2dd8ce51acaed99f935b4c536b9bc', 'h100', 'test_parallel.py', '8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b', 'passed', true, '', 0.01, '[{"id":"test_parallel.py::test_the_build_arrives","outcome":"passed","seconds":0.01,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:17.507169', NULL, NULL);
INSERT INTO public.results VALUES (10, 4, 4, '460d6e262f4d40bd9b6b', 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', 'cpu', 'CPU-Build', '5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.025, '[{"id":"CPU-Build","outcome":"passed","seconds":0.025,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:26.631248', NULL, NULL);
INSERT INTO public.results VALUES (11, 4, 4, '3a72d7798d14448aa925', 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', 'h100', 'test_llama.py', '0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'failed', true, 'AssertionError: it broke — badly', 0.113, '[{"id":"test_llama.py::test_works","outcome":"failed","seconds":0.11,"message":"AssertionError: it broke \u2014 badly","details":"def test_works():\n        while Path(os.environ[\"SIGNALS\"], \"wait\").exists():\n            time.sleep(0.1)\n>       assert llama.WORKS, \"it broke \\N{EM DASH} badly\"\nE       AssertionError: it broke \u2014 badly\nE       assert False\nE        +  where False = llama.WORKS\n\ntests/test_llama.py:11: AssertionError","cause":"unknown","attempts":3},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.003,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:24:35.751166', NULL, NULL);
INSERT INTO public.results VALUES (12, 4, 5, 'c07a9e31aaa54be4af58', 'c48951e46c50d231fb60548d11c157862224410f', 'cpu', 'CPU-Build', 'a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.008, '[{"id":"CPU-Build","outcome":"passed","seconds":0.008,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:40.117777', NULL, NULL);
INSERT INTO public.results VALUES (13, 4, 5, 'abb45f088e934657992a', 'c48951e46c50d231fb60548d11c157862224410f', 'h100', 'test_llama.py', 'd166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'passed', true, '', 0.112, '[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.01,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.102,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:24:47.578929', NULL, NULL);
INSERT INTO public.results VALUES (19, 3, 9, 'c7a84e12bdd740deb64c', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'h100', 'test_long.py', 'e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76', 'failed', true, 'AssertionError: assert 2 == 1', 0.106, '[{"id":"test_long.py::test_size","outcome":"failed","seconds":0.106,"message":"AssertionError: assert 2 == 1","details":"def test_size():\n>       assert core.SIZE == 1\nE       assert 2 == 1\nE        +  where 2 = core.SIZE\n\ntests/test_long.py:5: AssertionError","cause":"unknown","attempts":3}]', '@DAY+0@ 05:25:19.434698', NULL, NULL);
INSERT INTO public.results VALUES (14, 4, 5, 'abb45f088e934657992a', 'c48951e46c50d231fb60548d11c157862224410f', 'h100', 'test_core.py -k "not slow"', 'b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'passed', true, '', 0.024, '[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"flaky","seconds":0.023,"message":"ConnectionError: the link dropped","details":"def test_flaky():\n        signal = Path(os.environ[\"SIGNALS\"], \"fail-once\")\n        if signal.exists():\n            signal.unlink()\n>           raise ConnectionError(\"the link dropped\")\nE           ConnectionError: the link dropped\n\ntests/test_core.py:15: ConnectionError","cause":null,"attempts":2},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.001,"message":"no weights","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:47.578929', NULL, NULL);
INSERT INTO public.results VALUES (15, 3, 8, 'b24987fd10944bc393a5', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'cpu', 'CPU-Build', '6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.016, '[{"id":"CPU-Build","outcome":"passed","seconds":0.016,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:24:56.582334', NULL, NULL);
INSERT INTO public.results VALUES (16, 3, 8, '37b2b0d02e6f4a4aaa37', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'h100', 'test_core.py -k "not slow"', '68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b', 'passed', true, '', 0.002, '[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.001,"message":"no weights","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:25:01.434833', NULL, NULL);
INSERT INTO public.results VALUES (17, 3, 8, '37b2b0d02e6f4a4aaa37', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'h100', 'test_llama.py', '273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f', 'passed', true, '', 0.135, '[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.134,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]', '@DAY+0@ 05:25:01.434833', NULL, NULL);
INSERT INTO public.results VALUES (18, 3, 8, 'b86f1805a67a4e018dc8', '30c2b087bedbf0bcdc81afc24517370c917703d7', 'h100', 'test_long.py', 'e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76', 'failed', true, 'AssertionError: assert 2 == 1', 0.133, '[{"id":"test_long.py::test_size","outcome":"failed","seconds":0.133,"message":"AssertionError: assert 2 == 1","details":"def test_size():\n>       assert core.SIZE == 1\nE       assert 2 == 1\nE        +  where 2 = core.SIZE\n\ntests/test_long.py:5: AssertionError","cause":"unknown","attempts":3}]', '@DAY+0@ 05:25:06.3931', NULL, NULL);
INSERT INTO public.results VALUES (20, 6, 10, 'a4c8ffdb274e41799cd3', '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', 'cpu', 'CPU-Build', 'cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f', 'passed', true, '', 0.034, '[{"id":"CPU-Build","outcome":"passed","seconds":0.034,"message":"","details":"","cause":null,"attempts":1}]', '@DAY+0@ 05:25:45.011032', NULL, NULL);


--
-- Data for Name: setbacks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.setbacks VALUES ('dc6a5ad6db644b2e803b', 2, '@DAY+0@ 05:25:48.331651', '@DAY+0@ 05:25:51.525586', 'the job could not be submitted: cannot start job dc6a5ad6db644b2e803b: [Errno 21] Is a directory: ''@FOLDER@/home/locks/submit''');


--
-- Data for Name: shards; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.shards VALUES (1, 1, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (23, 10, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (2, 1, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (24, 10, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'running', '', false, NULL);
INSERT INTO public.shards VALUES (3, 2, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (26, 11, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'planned', '', false, NULL);
INSERT INTO public.shards VALUES (4, 2, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'failed', '', false, NULL);
INSERT INTO public.shards VALUES (7, 3, 'H100-PyTorch-Post-Merge-1', 'H100-PyTorch-Post-Merge', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (5, 3, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (6, 3, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (8, 3, 'DGX_H100-2_GPUs-PyTorch-1', 'DGX_H100-2_GPUs-PyTorch', 'h100', 90, 2, 2, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (9, 4, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (10, 4, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'failed', '', false, NULL);
INSERT INTO public.shards VALUES (11, 5, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (12, 5, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (13, 6, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (14, 6, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (15, 8, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (16, 8, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (17, 8, 'H100-PyTorch-Post-Merge-1', 'H100-PyTorch-Post-Merge', 'h100', 90, 1, 1, '["CPU-Build"]', 'failed', '', false, NULL);
INSERT INTO public.shards VALUES (18, 8, 'DGX_H100-2_GPUs-PyTorch-1', 'DGX_H100-2_GPUs-PyTorch', 'h100', 90, 2, 2, '["CPU-Build"]', 'not_run', 'an earlier stage did not pass', false, NULL);
INSERT INTO public.shards VALUES (19, 9, 'CPU-Build', 'CPU-Build', 'cpu', NULL, 0, 0, '[]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (20, 9, 'H100-PyTorch-1', 'H100-PyTorch', 'h100', 90, 1, 1, '["CPU-Build"]', 'passed', '', false, NULL);
INSERT INTO public.shards VALUES (21, 9, 'H100-PyTorch-Post-Merge-1', 'H100-PyTorch-Post-Merge', 'h100', 90, 1, 1, '["CPU-Build"]', 'failed', '', false, NULL);
INSERT INTO public.shards VALUES (22, 9, 'DGX_H100-2_GPUs-PyTorch-1', 'DGX_H100-2_GPUs-PyTorch', 'h100', 90, 2, 2, '["CPU-Build"]', 'not_run', 'an earlier stage did not pass', false, NULL);
INSERT INTO public.shards VALUES (25, 10, 'DGX_H100-2_GPUs-PyTorch-1', 'DGX_H100-2_GPUs-PyTorch', 'h100', 90, 2, 2, '["CPU-Build"]', 'planned', '', false, NULL);


--
-- Data for Name: sightings; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.sightings VALUES (1, 1, 'b029cbb48d9eb5405f566750f908b9a764d06c27', '@DAY+0@ 05:23:26.527095', 1);
INSERT INTO public.sightings VALUES (2, 2, '7efd0adfa699ec70d05dc4007feb68b5b8459c93', '@DAY+0@ 05:23:38.894957', 2);
INSERT INTO public.sightings VALUES (3, 4, 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', '@DAY+0@ 05:24:23', 4);
INSERT INTO public.sightings VALUES (4, 4, 'f55aa7b27966b13ee5d237f2f64f9ebcdf52358f', '@DAY+0@ 05:24:23', 5);
INSERT INTO public.sightings VALUES (5, 4, 'c48951e46c50d231fb60548d11c157862224410f', '@DAY+0@ 05:24:37', 6);
INSERT INTO public.sightings VALUES (6, 4, 'c48951e46c50d231fb60548d11c157862224410f', '@DAY+0@ 05:24:37', 7);
INSERT INTO public.sightings VALUES (7, 4, '4c609aba716d30a257c4e6b63c0dd5365f367b3e', '@DAY+0@ 05:24:49', 8);
INSERT INTO public.sightings VALUES (8, 4, '4c609aba716d30a257c4e6b63c0dd5365f367b3e', '@DAY+0@ 05:24:49', 9);
INSERT INTO public.sightings VALUES (9, 5, '5a993e12d355efeb6eae019f99f743f89081b7da', '@DAY+0@ 05:24:51', 10);
INSERT INTO public.sightings VALUES (10, 5, '5a993e12d355efeb6eae019f99f743f89081b7da', '@DAY+0@ 05:24:51', 11);
INSERT INTO public.sightings VALUES (11, 5, '5a993e12d355efeb6eae019f99f743f89081b7da', '@DAY+0@ 05:24:53', 12);
INSERT INTO public.sightings VALUES (12, 5, '5a993e12d355efeb6eae019f99f743f89081b7da', '@DAY+0@ 05:24:53', 19);
INSERT INTO public.sightings VALUES (13, 6, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', '@DAY+0@ 05:25:41', 21);
INSERT INTO public.sightings VALUES (14, 6, '7fa8e5ab2442a6d6c98f3b406da88022499e4f23', '@DAY+0@ 05:25:41', 22);
INSERT INTO public.sightings VALUES (15, 7, '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', '@DAY+0@ 05:25:45', 23);
INSERT INTO public.sightings VALUES (16, 7, '9e3c96787d77ff9a1d2b51888646c51f2c7b0199', '@DAY+0@ 05:25:46', 24);
INSERT INTO public.sightings VALUES (17, 8, 'e667b02962bd6a7bd64fd6e8bdb2e53551026d6e', '@DAY+0@ 05:25:48', 25);
INSERT INTO public.sightings VALUES (18, 8, 'e667b02962bd6a7bd64fd6e8bdb2e53551026d6e', '@DAY+0@ 05:25:48', 26);
INSERT INTO public.sightings VALUES (19, 9, '6e3244ce12c0a5c8186be336e22097dc63ceed8a', '@DAY+0@ 05:25:49', 27);


--
-- Data for Name: test_runs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.test_runs VALUES (1, 1, '@FOLDER@/checkout/.git', 'CPU-Build', 0, 'passed', 0.233);
INSERT INTO public.test_runs VALUES (2, 2, '@FOLDER@/checkout/.git', 'test_core.py::test_fixed', 90, 'waived', 0);
INSERT INTO public.test_runs VALUES (3, 2, '@FOLDER@/checkout/.git', 'test_core.py::test_flaky', 90, 'passed', 0.007);
INSERT INTO public.test_runs VALUES (4, 2, '@FOLDER@/checkout/.git', 'test_core.py::test_weights', 90, 'skipped', 0.002);
INSERT INTO public.test_runs VALUES (5, 3, '@FOLDER@/checkout/.git', 'test_llama.py::test_works', 90, 'passed', 0.01);
INSERT INTO public.test_runs VALUES (6, 3, '@FOLDER@/checkout/.git', 'test_llama.py::test_scale', 90, 'waived', 0.125);
INSERT INTO public.test_runs VALUES (7, 4, '@FOLDER@/checkout/.git', 'CPU-Build', 0, 'passed', 0.154);
INSERT INTO public.test_runs VALUES (8, 5, '@FOLDER@/checkout/.git', 'test_llama.py::test_works', 90, 'failed', 0.105);
INSERT INTO public.test_runs VALUES (9, 5, '@FOLDER@/checkout/.git', 'test_llama.py::test_scale', 90, 'waived', 0.003);
INSERT INTO public.test_runs VALUES (10, 6, 'org/project', 'CPU-Build', 0, 'passed', 0.026);
INSERT INTO public.test_runs VALUES (11, 7, 'org/project', 'test_core.py::test_fixed', 90, 'waived', 0);
INSERT INTO public.test_runs VALUES (12, 7, 'org/project', 'test_core.py::test_flaky', 90, 'passed', 0.001);
INSERT INTO public.test_runs VALUES (13, 7, 'org/project', 'test_core.py::test_weights', 90, 'skipped', 0.022);
INSERT INTO public.test_runs VALUES (14, 8, 'org/project', 'test_llama.py::test_works', 90, 'passed', 0.001);
INSERT INTO public.test_runs VALUES (15, 8, 'org/project', 'test_llama.py::test_scale', 90, 'waived', 0.106);
INSERT INTO public.test_runs VALUES (16, 9, 'org/project', 'test_parallel.py::test_the_build_arrives', 90, 'passed', 0.01);
INSERT INTO public.test_runs VALUES (17, 10, 'org/project', 'CPU-Build', 0, 'passed', 0.025);
INSERT INTO public.test_runs VALUES (18, 11, 'org/project', 'test_llama.py::test_works', 90, 'failed', 0.11);
INSERT INTO public.test_runs VALUES (19, 11, 'org/project', 'test_llama.py::test_scale', 90, 'waived', 0.003);
INSERT INTO public.test_runs VALUES (20, 12, 'org/project', 'CPU-Build', 0, 'passed', 0.008);
INSERT INTO public.test_runs VALUES (21, 13, 'org/project', 'test_llama.py::test_works', 90, 'passed', 0.01);
INSERT INTO public.test_runs VALUES (22, 13, 'org/project', 'test_llama.py::test_scale', 90, 'waived', 0.102);
INSERT INTO public.test_runs VALUES (23, 14, 'org/project', 'test_core.py::test_fixed', 90, 'waived', 0);
INSERT INTO public.test_runs VALUES (24, 14, 'org/project', 'test_core.py::test_flaky', 90, 'flaky', 0.023);
INSERT INTO public.test_runs VALUES (25, 14, 'org/project', 'test_core.py::test_weights', 90, 'skipped', 0.001);
INSERT INTO public.test_runs VALUES (26, 15, 'org/project', 'CPU-Build', 0, 'passed', 0.016);
INSERT INTO public.test_runs VALUES (27, 16, 'org/project', 'test_core.py::test_fixed', 90, 'waived', 0);
INSERT INTO public.test_runs VALUES (28, 16, 'org/project', 'test_core.py::test_flaky', 90, 'passed', 0.001);
INSERT INTO public.test_runs VALUES (29, 16, 'org/project', 'test_core.py::test_weights', 90, 'skipped', 0.001);
INSERT INTO public.test_runs VALUES (30, 17, 'org/project', 'test_llama.py::test_works', 90, 'passed', 0.001);
INSERT INTO public.test_runs VALUES (31, 17, 'org/project', 'test_llama.py::test_scale', 90, 'waived', 0.134);
INSERT INTO public.test_runs VALUES (32, 18, 'org/project', 'test_long.py::test_size', 90, 'failed', 0.133);
INSERT INTO public.test_runs VALUES (33, 19, 'org/project', 'test_long.py::test_size', 90, 'failed', 0.106);
INSERT INTO public.test_runs VALUES (34, 20, 'org/project', 'CPU-Build', 0, 'passed', 0.034);


--
-- Data for Name: waiver_grids; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.waiver_grids VALUES (3, '30c2b087bedbf0bcdc81afc24517370c917703d7', '@DAY+0@ 05:25:08.349585', '{"llama":["*llama*"]}', '[{"model":"llama","sm":90,"state":"partly waived","stages":["H100-PyTorch"],"lines":[3]},{"model":"llama","sm":100,"state":"partly waived","stages":["B200-PyTorch"],"lines":[3]}]');


--
-- Data for Name: waivers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.waivers VALUES (1, 3, 'df056ed219ccdb5fe8e2c3b8483efc9e', '{"line":2,"text":"full:sm90/test_core.py::test_fixed SKIP (https://example.org/bug/1) owner=@maintainer expires=2099-01-01","entry":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","owner":"@maintainer","expires":"2099-01-01","model_patterns":[],"probed":["H100-PyTorch"],"unprobed":[]}', '@DAY+0@ 05:24:06.112434', NULL);
INSERT INTO public.waivers VALUES (2, 3, '0291229ab4ec091525dad73c121a8fc2', '{"line":3,"text":"model:llama/test_llama.py::test_scale XFAIL (wrong scale) error=\"max error\"","entry":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","owner":null,"expires":null,"model_patterns":["*llama*"],"probed":["H100-PyTorch"],"unprobed":["B200-PyTorch"]}', '@DAY+0@ 05:24:06.112434', NULL);
INSERT INTO public.waivers VALUES (3, 3, '82513478eabbfeb98ee1d8c9d184643a', '{"line":4,"text":"test_long.py SKIP (too slow)","entry":"test_long.py","marker":"SKIP","reason":"too slow","owner":null,"expires":null,"model_patterns":[],"probed":["H100-PyTorch-Post-Merge"],"unprobed":[]}', '@DAY+0@ 05:24:06.112434', '@DAY+0@ 05:24:54.735354');


--
-- Name: changes_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.changes_id_seq', 9, true);


--
-- Name: forge_writes_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.forge_writes_id_seq', 29, true);


--
-- Name: inbox_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.inbox_id_seq', 29, true);


--
-- Name: needs_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.needs_id_seq', 35, true);


--
-- Name: outbox_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outbox_id_seq', 29, true);


--
-- Name: overrides_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.overrides_id_seq', 2, true);


--
-- Name: pauses_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.pauses_id_seq', 1, true);


--
-- Name: pipelines_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.pipelines_id_seq', 11, true);


--
-- Name: probe_streaks_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.probe_streaks_id_seq', 3, true);


--
-- Name: results_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.results_id_seq', 20, true);


--
-- Name: shards_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.shards_id_seq', 26, true);


--
-- Name: sightings_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.sightings_id_seq', 19, true);


--
-- Name: test_runs_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.test_runs_id_seq', 34, true);


--
-- Name: waivers_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.waivers_id_seq', 3, true);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: changes pk_changes; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT pk_changes PRIMARY KEY (id);


--
-- Name: cursors pk_cursors; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cursors
    ADD CONSTRAINT pk_cursors PRIMARY KEY (repository);


--
-- Name: durations pk_durations; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.durations
    ADD CONSTRAINT pk_durations PRIMARY KEY (repository, platform, entry);


--
-- Name: excluded_nodes pk_excluded_nodes; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.excluded_nodes
    ADD CONSTRAINT pk_excluded_nodes PRIMARY KEY (node);


--
-- Name: flakes pk_flakes; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.flakes
    ADD CONSTRAINT pk_flakes PRIMARY KEY (repository, test, sm);


--
-- Name: forge_writes pk_forge_writes; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.forge_writes
    ADD CONSTRAINT pk_forge_writes PRIMARY KEY (id);


--
-- Name: inbox pk_inbox; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT pk_inbox PRIMARY KEY (id);


--
-- Name: jobs pk_jobs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);


--
-- Name: known_failures pk_known_failures; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.known_failures
    ADD CONSTRAINT pk_known_failures PRIMARY KEY (change_id, platform, test);


--
-- Name: latest_results pk_latest_results; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.latest_results
    ADD CONSTRAINT pk_latest_results PRIMARY KEY (change_id, platform, entry);


--
-- Name: leases pk_leases; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.leases
    ADD CONSTRAINT pk_leases PRIMARY KEY (name);


--
-- Name: needs pk_needs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT pk_needs PRIMARY KEY (id);


--
-- Name: outbox pk_outbox; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT pk_outbox PRIMARY KEY (id);


--
-- Name: outputs pk_outputs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outputs
    ADD CONSTRAINT pk_outputs PRIMARY KEY (job_id);


--
-- Name: overrides pk_overrides; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT pk_overrides PRIMARY KEY (id);


--
-- Name: pauses pk_pauses; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pauses
    ADD CONSTRAINT pk_pauses PRIMARY KEY (id);


--
-- Name: pipelines pk_pipelines; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pipelines
    ADD CONSTRAINT pk_pipelines PRIMARY KEY (id);


--
-- Name: probe_streaks pk_probe_streaks; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.probe_streaks
    ADD CONSTRAINT pk_probe_streaks PRIMARY KEY (id);


--
-- Name: results pk_results; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT pk_results PRIMARY KEY (id);


--
-- Name: setbacks pk_setbacks; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.setbacks
    ADD CONSTRAINT pk_setbacks PRIMARY KEY (job_id);


--
-- Name: shards pk_shards; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.shards
    ADD CONSTRAINT pk_shards PRIMARY KEY (id);


--
-- Name: sightings pk_sightings; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sightings
    ADD CONSTRAINT pk_sightings PRIMARY KEY (id);


--
-- Name: test_runs pk_test_runs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.test_runs
    ADD CONSTRAINT pk_test_runs PRIMARY KEY (id);


--
-- Name: waiver_grids pk_waiver_grids; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.waiver_grids
    ADD CONSTRAINT pk_waiver_grids PRIMARY KEY (change_id);


--
-- Name: waivers pk_waivers; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.waivers
    ADD CONSTRAINT pk_waivers PRIMARY KEY (id);


--
-- Name: changes uq_changes_repository_kind_name; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT uq_changes_repository_kind_name UNIQUE (repository, kind, name);


--
-- Name: inbox uq_inbox_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT uq_inbox_key UNIQUE (key);


--
-- Name: outbox uq_outbox_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT uq_outbox_key UNIQUE (key);


--
-- Name: ix_changes_dirty; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_changes_dirty ON public.changes USING btree (dirty);


--
-- Name: ix_changes_repository_head; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_changes_repository_head ON public.changes USING btree (repository, head);


--
-- Name: ix_forge_writes_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_forge_writes_at ON public.forge_writes USING btree (at);


--
-- Name: ix_inbox_change_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_inbox_change_id ON public.inbox USING btree (change_id);


--
-- Name: ix_inbox_handled_at_change_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_inbox_handled_at_change_id ON public.inbox USING btree (handled_at, change_id);


--
-- Name: ix_jobs_change_id_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_jobs_change_id_state ON public.jobs USING btree (change_id, state);


--
-- Name: ix_jobs_pipeline_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_jobs_pipeline_id ON public.jobs USING btree (pipeline_id);


--
-- Name: ix_jobs_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_jobs_state ON public.jobs USING btree (state);


--
-- Name: ix_latest_results_result_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_latest_results_result_id ON public.latest_results USING btree (result_id);


--
-- Name: ix_needs_audited_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_needs_audited_id ON public.needs USING btree (audited_id);


--
-- Name: ix_needs_base_job_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_needs_base_job_id ON public.needs USING btree (base_job_id);


--
-- Name: ix_needs_job_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_needs_job_id ON public.needs USING btree (job_id);


--
-- Name: ix_needs_result_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_needs_result_id ON public.needs USING btree (result_id);


--
-- Name: ix_needs_shard_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_needs_shard_id ON public.needs USING btree (shard_id);


--
-- Name: ix_outbox_change_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outbox_change_id ON public.outbox USING btree (change_id);


--
-- Name: ix_outbox_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outbox_due_at ON public.outbox USING btree (due_at);


--
-- Name: ix_outputs_created_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outputs_created_at ON public.outputs USING btree (created_at);


--
-- Name: ix_overrides_owed_on_id_paid_by_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_overrides_owed_on_id_paid_by_id ON public.overrides USING btree (owed_on_id, paid_by_id);


--
-- Name: ix_overrides_paid_by_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_overrides_paid_by_id ON public.overrides USING btree (paid_by_id);


--
-- Name: ix_overrides_pipeline_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_overrides_pipeline_id ON public.overrides USING btree (pipeline_id);


--
-- Name: ix_pauses_expires_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pauses_expires_at ON public.pauses USING btree (expires_at);


--
-- Name: ix_pipelines_change_id_commit; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pipelines_change_id_commit ON public.pipelines USING btree (change_id, commit);


--
-- Name: ix_pipelines_change_id_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pipelines_change_id_id ON public.pipelines USING btree (change_id, id);


--
-- Name: ix_pipelines_change_id_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pipelines_change_id_state ON public.pipelines USING btree (change_id, state);


--
-- Name: ix_pipelines_ended_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pipelines_ended_at ON public.pipelines USING btree (ended_at);


--
-- Name: ix_pipelines_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_pipelines_state ON public.pipelines USING btree (state);


--
-- Name: ix_probe_streaks_waiver_id_current; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_probe_streaks_waiver_id_current ON public.probe_streaks USING btree (waiver_id, current);


--
-- Name: ix_results_change_id_fingerprint; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_results_change_id_fingerprint ON public.results USING btree (change_id, fingerprint);


--
-- Name: ix_results_job_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_results_job_id ON public.results USING btree (job_id);


--
-- Name: ix_shards_pipeline_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_shards_pipeline_id ON public.shards USING btree (pipeline_id);


--
-- Name: ix_sightings_change_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_sightings_change_id ON public.sightings USING btree (change_id);


--
-- Name: ix_test_runs_repository_test_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_test_runs_repository_test_id ON public.test_runs USING btree (repository, test, id);


--
-- Name: ix_test_runs_result_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_test_runs_result_id ON public.test_runs USING btree (result_id);


--
-- Name: ix_waivers_change_id_removed_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_waivers_change_id_removed_at ON public.waivers USING btree (change_id, removed_at);


--
-- Name: flakes fk_flakes_last_pipeline_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.flakes
    ADD CONSTRAINT fk_flakes_last_pipeline_id FOREIGN KEY (last_pipeline_id) REFERENCES public.pipelines(id);


--
-- Name: inbox fk_inbox_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT fk_inbox_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: jobs fk_jobs_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: jobs fk_jobs_pipeline_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_pipeline_id FOREIGN KEY (pipeline_id) REFERENCES public.pipelines(id);


--
-- Name: known_failures fk_known_failures_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.known_failures
    ADD CONSTRAINT fk_known_failures_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: latest_results fk_latest_results_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.latest_results
    ADD CONSTRAINT fk_latest_results_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: latest_results fk_latest_results_result_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.latest_results
    ADD CONSTRAINT fk_latest_results_result_id FOREIGN KEY (result_id) REFERENCES public.results(id);


--
-- Name: needs fk_needs_audited_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT fk_needs_audited_id FOREIGN KEY (audited_id) REFERENCES public.results(id);


--
-- Name: needs fk_needs_base_job_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT fk_needs_base_job_id FOREIGN KEY (base_job_id) REFERENCES public.jobs(id);


--
-- Name: needs fk_needs_job_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT fk_needs_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);


--
-- Name: needs fk_needs_result_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT fk_needs_result_id FOREIGN KEY (result_id) REFERENCES public.results(id);


--
-- Name: needs fk_needs_shard_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.needs
    ADD CONSTRAINT fk_needs_shard_id FOREIGN KEY (shard_id) REFERENCES public.shards(id);


--
-- Name: outbox fk_outbox_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT fk_outbox_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: outputs fk_outputs_job_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outputs
    ADD CONSTRAINT fk_outputs_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);


--
-- Name: overrides fk_overrides_owed_on_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT fk_overrides_owed_on_id FOREIGN KEY (owed_on_id) REFERENCES public.changes(id);


--
-- Name: overrides fk_overrides_paid_by_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT fk_overrides_paid_by_id FOREIGN KEY (paid_by_id) REFERENCES public.pipelines(id);


--
-- Name: overrides fk_overrides_pipeline_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT fk_overrides_pipeline_id FOREIGN KEY (pipeline_id) REFERENCES public.pipelines(id);


--
-- Name: pipelines fk_pipelines_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pipelines
    ADD CONSTRAINT fk_pipelines_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: pipelines fk_pipelines_source_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pipelines
    ADD CONSTRAINT fk_pipelines_source_id FOREIGN KEY (source_id) REFERENCES public.pipelines(id);


--
-- Name: probe_streaks fk_probe_streaks_waiver_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.probe_streaks
    ADD CONSTRAINT fk_probe_streaks_waiver_id FOREIGN KEY (waiver_id) REFERENCES public.waivers(id);


--
-- Name: results fk_results_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: results fk_results_job_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);


--
-- Name: results fk_results_pipeline_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_pipeline_id FOREIGN KEY (pipeline_id) REFERENCES public.pipelines(id);


--
-- Name: setbacks fk_setbacks_job_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.setbacks
    ADD CONSTRAINT fk_setbacks_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);


--
-- Name: shards fk_shards_pause_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.shards
    ADD CONSTRAINT fk_shards_pause_id FOREIGN KEY (pause_id) REFERENCES public.pauses(id);


--
-- Name: shards fk_shards_pipeline_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.shards
    ADD CONSTRAINT fk_shards_pipeline_id FOREIGN KEY (pipeline_id) REFERENCES public.pipelines(id);


--
-- Name: sightings fk_sightings_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sightings
    ADD CONSTRAINT fk_sightings_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: test_runs fk_test_runs_result_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.test_runs
    ADD CONSTRAINT fk_test_runs_result_id FOREIGN KEY (result_id) REFERENCES public.results(id);


--
-- Name: waiver_grids fk_waiver_grids_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.waiver_grids
    ADD CONSTRAINT fk_waiver_grids_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- Name: waivers fk_waivers_change_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.waivers
    ADD CONSTRAINT fk_waivers_change_id FOREIGN KEY (change_id) REFERENCES public.changes(id);


--
-- PostgreSQL database dump complete
--


