-- Format 1 of the PostgreSQL store, from pg_dump. Frozen.
SET check_function_bodies = false;
CREATE SCHEMA agui;
CREATE FUNCTION agui.append(log_key bytea, at bigint, content bytea, ttl double precision, channel text) RETURNS void
    LANGUAGE plpgsql
    AS $$ DECLARE old "agui".logs; BEGIN
  INSERT INTO "agui".logs VALUES (log_key, 0, '-infinity', '-infinity')
    ON CONFLICT (key) DO UPDATE SET last = 0 WHERE false;
  SELECT * INTO old FROM "agui".logs WHERE key = log_key;
  IF old.expires <= clock_timestamp() THEN
    DELETE FROM "agui".entries WHERE log = log_key;
    old.last := 0;
  END IF;
  UPDATE "agui".logs SET last = greatest(old.last, at), expires = clock_timestamp() + make_interval(secs => ttl)
    WHERE key = log_key;
  INSERT INTO "agui".entries VALUES (log_key, at, content) ON CONFLICT DO NOTHING;
  -- Commits that notify take turns across the whole server, so only a log with a reader does.
  IF old.watched_until > clock_timestamp() THEN PERFORM pg_notify(channel, encode(log_key, 'hex')); END IF;
END $$;
CREATE FUNCTION agui.as_json(value bytea) RETURNS jsonb
    LANGUAGE sql STABLE STRICT
    AS $$
  SELECT regexp_replace(
    replace(convert_from(value, 'UTF8'), E'\\\\', E'\\u005c'),
    E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\ufffd', 'g'
  )::jsonb
$$;
CREATE FUNCTION agui.record(wanted text) RETURNS jsonb
    LANGUAGE sql STABLE STRICT
    AS $$
  SELECT "agui".as_json(value) FROM "agui".records
  WHERE key = sha256(convert_to(wanted, 'UTF8')) AND expires > now()
$$;
CREATE FUNCTION agui.write(keys bytea[], names text[], contents bytea[], ttls double precision[], expected_keys bytea[], expected bytea[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$ BEGIN
  IF current_setting('synchronous_commit') = 'off' THEN SET LOCAL synchronous_commit = on; END IF;
  IF cardinality(expected_keys) > 0 THEN
    -- Locks every key, in one order. An absent key gets an expired row, so that there is something to lock.
    INSERT INTO "agui".records SELECT DISTINCT key, '', '-infinity'::timestamptz, ''::bytea
      FROM unnest(keys || expected_keys) key ORDER BY key
      ON CONFLICT (key) DO UPDATE SET name = '' WHERE false;
    IF EXISTS (
      SELECT FROM unnest(expected_keys, expected) e (key, value) WHERE e.value IS DISTINCT FROM
        (SELECT r.value FROM "agui".records r WHERE r.key = e.key AND r.expires > clock_timestamp())
    ) THEN RETURN false; END IF;
  END IF;
  INSERT INTO "agui".records
    SELECT key, name, coalesce(clock_timestamp() + make_interval(secs => ttl), '-infinity'), value
    FROM unnest(keys, names, contents, ttls) e (key, name, value, ttl) ORDER BY key
    ON CONFLICT (key) DO UPDATE SET name = excluded.name, expires = excluded.expires, value = excluded.value;
  RETURN true;
END $$;
CREATE TABLE agui.records (
    key bytea NOT NULL,
    name text NOT NULL,
    expires timestamp with time zone NOT NULL,
    value bytea NOT NULL
);
CREATE VIEW agui.decisions AS
 WITH batches AS (
         SELECT substr(records.name, 10) AS id,
            agui.as_json(records.value) AS facts,
            COALESCE(agui.record(('kept:'::text || substr(records.name, 10))), agui.record(('detail:'::text || substr(records.name, 10)))) AS detail,
            agui.record(('outcome:'::text || substr(records.name, 10))) AS ended
           FROM agui.records
          WHERE ((records.name ~~ 'decision:%'::text) AND (records.expires > now()))
         OFFSET 0
        )
 SELECT COALESCE((batches.facts ->> 'pause'::text), batches.id) AS batch_id,
    (batches.facts ->> 'agent'::text) AS agent,
    (batches.facts ->> 'thread'::text) AS thread_id,
    (batches.facts ->> 'run'::text) AS run_id,
    (batches.facts ->> 'caller'::text) AS requester,
    (batches.facts ->> 'by'::text) AS decided_by,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((((batches.facts ->> 'at'::text))::bigint)::double precision * '00:00:00.000001'::interval)) AS decided_at,
    (batches.facts ->> 'via'::text) AS via,
    (answers.answer ->> 'toolName'::text) AS tool_name,
    (answers.answer ->> 'toolCallId'::text) AS tool_call_id,
    (answers.answer ->> 'status'::text) AS status,
    ((answers.answer ->> 'approved'::text))::boolean AS approved,
    ((answers.answer ->> 'edited'::text))::boolean AS edited,
    COALESCE(((batches.ended -> 'outcomes'::text) ->> ((answers.number)::integer - 1)), (answers.answer ->> 'outcome'::text)) AS outcome,
    (((batches.detail -> 'answers'::text) -> ((answers.number)::integer - 1)) ->> 'arguments'::text) AS arguments,
    (((batches.detail -> 'answers'::text) -> ((answers.number)::integer - 1)) -> 'payload'::text) AS payload,
    batches.facts
   FROM (batches
     CROSS JOIN LATERAL jsonb_array_elements((batches.facts -> 'answers'::text)) WITH ORDINALITY answers(answer, number));
CREATE TABLE agui.entries (
    log bytea NOT NULL,
    "position" bigint NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE agui.format (
    version integer
);
CREATE TABLE agui.logs (
    key bytea NOT NULL,
    last bigint NOT NULL,
    expires timestamp with time zone NOT NULL,
    watched_until timestamp with time zone NOT NULL
);
CREATE TABLE agui.members (
    index bytea NOT NULL,
    head bytea NOT NULL,
    digest bytea NOT NULL,
    member bytea NOT NULL,
    expires timestamp with time zone NOT NULL
);
INSERT INTO agui.entries VALUES ('\xacba25512100f80b56fc3ccd14c65be55d94800cda77585c5f41a887e398f9be', 7, '\x6576656e74');
INSERT INTO agui.format VALUES (1);
INSERT INTO agui.logs VALUES ('\xacba25512100f80b56fc3ccd14c65be55d94800cda77585c5f41a887e398f9be', 7, '2200-01-01 00:00:00+00', '-infinity');
INSERT INTO agui.members VALUES ('\xcaadbcffec9038112a5642fc15e5aa67de8723f20d00d02cf27d39b708070d2c', '\x7061757365', '\x6210c0bf05396716df932f0729df69de0533933e5ad9871fd07b61811c4c28df', '\x7061757365', '2200-01-01 00:00:00+00');
INSERT INTO agui.records VALUES ('\xdd1b3c312cf7d816130354452e9629ce39355b0c534129dd26a08cd9a4502ede', 'claim', '2200-01-01 00:00:00+00', '\x68656c64');
ALTER TABLE ONLY agui.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (log, "position");
ALTER TABLE ONLY agui.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY agui.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (index, head, digest);
ALTER TABLE ONLY agui.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (key);
CREATE INDEX logs_expires_idx ON agui.logs USING btree (expires);
CREATE INDEX members_expires_idx ON agui.members USING btree (expires);
CREATE INDEX records_expires_idx ON agui.records USING btree (expires);
CREATE INDEX records_name_idx ON agui.records USING btree (name) WHERE (name ~~ 'decision:%'::text);
ALTER TABLE ONLY agui.entries
    ADD CONSTRAINT entries_log_fkey FOREIGN KEY (log) REFERENCES agui.logs(key) ON DELETE CASCADE;
