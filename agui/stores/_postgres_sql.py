"""The PostgreSQL schema, and the statements that read and change it. `{schema}` stands for its name.

Each operation is one statement, so a replica that freezes holds no lock, and a pooler may move a client between any
two. Names are any text of any length, so rows are keyed by their SHA-256. Expiry goes by the database's clock.
"""

from collections.abc import Iterable

FORMAT = 1


def array(values: Iterable[bytes | None]) -> list[str | None]:
    """As text. For any other array asyncpg first queries the catalog, slowly, and changes a setting of the session."""
    return [None if value is None else f"\\x{value.hex()}" for value in values]


_TABLES = f"""
DO $$ BEGIN
  -- IF NOT EXISTS would ask for the right to create schemas, even where an administrator has made this one.
  IF to_regnamespace('{{schema}}') IS NULL THEN CREATE SCHEMA {{schema}}; END IF;
END $$;
CREATE TABLE {{schema}}.format AS SELECT {FORMAT} AS version;
CREATE TABLE {{schema}}.records (
  key bytea PRIMARY KEY, name text NOT NULL, expires timestamptz NOT NULL, value bytea NOT NULL
);
CREATE INDEX ON {{schema}}.records (expires);
CREATE TABLE {{schema}}.logs (
  key bytea PRIMARY KEY, last bigint NOT NULL, expires timestamptz NOT NULL, watched_until timestamptz NOT NULL
);
CREATE INDEX ON {{schema}}.logs (expires);
CREATE TABLE {{schema}}.entries (
  log bytea REFERENCES {{schema}}.logs ON DELETE CASCADE, position bigint, value bytea NOT NULL,
  PRIMARY KEY (log, position)
);
-- A B-tree cannot hold a long member, so it holds the head, which sorts, and a digest, which tells members apart.
CREATE TABLE {{schema}}.members (
  index bytea, head bytea, digest bytea, member bytea NOT NULL, expires timestamptz NOT NULL,
  PRIMARY KEY (index, head, digest)
);
CREATE INDEX ON {{schema}}.members (expires);
"""

_FUNCTIONS = """
CREATE FUNCTION {schema}.write(
  keys bytea[], names text[], contents bytea[], ttls float8[], expected_keys bytea[], expected bytea[]
) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
  IF current_setting('synchronous_commit') = 'off' THEN SET LOCAL synchronous_commit = on; END IF;
  IF cardinality(expected_keys) > 0 THEN
    -- Locks every key, in one order. An absent key gets an expired row, so that there is something to lock.
    INSERT INTO {schema}.records SELECT DISTINCT key, '', '-infinity'::timestamptz, ''::bytea
      FROM unnest(keys || expected_keys) key ORDER BY key
      ON CONFLICT (key) DO UPDATE SET name = '' WHERE false;
    IF EXISTS (
      SELECT FROM unnest(expected_keys, expected) e (key, value) WHERE e.value IS DISTINCT FROM
        (SELECT r.value FROM {schema}.records r WHERE r.key = e.key AND r.expires > clock_timestamp())
    ) THEN RETURN false; END IF;
  END IF;
  INSERT INTO {schema}.records
    SELECT key, name, coalesce(clock_timestamp() + make_interval(secs => ttl), '-infinity'), value
    FROM unnest(keys, names, contents, ttls) e (key, name, value, ttl) ORDER BY key
    ON CONFLICT (key) DO UPDATE SET name = excluded.name, expires = excluded.expires, value = excluded.value;
  RETURN true;
END $$;

CREATE FUNCTION {schema}.append(log_key bytea, at bigint, content bytea, ttl float8, channel text)
RETURNS void LANGUAGE plpgsql AS $$ DECLARE old {schema}.logs; BEGIN
  INSERT INTO {schema}.logs VALUES (log_key, 0, '-infinity', '-infinity')
    ON CONFLICT (key) DO UPDATE SET last = 0 WHERE false;
  SELECT * INTO old FROM {schema}.logs WHERE key = log_key;
  IF old.expires <= clock_timestamp() THEN
    DELETE FROM {schema}.entries WHERE log = log_key;
    old.last := 0;
  END IF;
  UPDATE {schema}.logs SET last = greatest(old.last, at), expires = clock_timestamp() + make_interval(secs => ttl)
    WHERE key = log_key;
  INSERT INTO {schema}.entries VALUES (log_key, at, content) ON CONFLICT DO NOTHING;
  -- Commits that notify take turns across the whole server, so only a log with a reader does.
  IF old.watched_until > clock_timestamp() THEN PERFORM pg_notify(channel, encode(log_key, 'hex')); END IF;
END $$;
"""

# jsonb refuses NULs and lone surrogates, and one caller's text must not break the view for everyone.
_DECISIONS = r"""
CREATE FUNCTION {schema}.as_json(value bytea) RETURNS jsonb LANGUAGE sql STABLE STRICT AS $$
  SELECT regexp_replace(
    replace(convert_from(value, 'UTF8'), E'\\\\', E'\\u005c'),
    E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\ufffd', 'g'
  )::jsonb
$$;
CREATE FUNCTION {schema}.record(wanted text) RETURNS jsonb LANGUAGE sql STABLE STRICT AS $$
  SELECT {schema}.as_json(value) FROM {schema}.records
  WHERE key = sha256(convert_to(wanted, 'UTF8')) AND expires > now()
$$;
CREATE INDEX ON {schema}.records (name) WHERE name LIKE 'decision:%';
CREATE VIEW {schema}.decisions AS
  WITH batches AS (
    SELECT substr(name, 10) AS id, {schema}.as_json(value) AS facts,
      coalesce({schema}.record('kept:' || substr(name, 10)), {schema}.record('detail:' || substr(name, 10))) AS detail,
      {schema}.record('outcome:' || substr(name, 10)) AS ended
    FROM {schema}.records WHERE name LIKE 'decision:%' AND expires > now() OFFSET 0
  )
  SELECT coalesce(facts->>'pause', id) AS batch_id, facts->>'agent' AS agent, facts->>'thread' AS thread_id,
    facts->>'run' AS run_id, facts->>'caller' AS requester, facts->>'by' AS decided_by,
    timestamptz 'epoch' + (facts->>'at')::bigint * interval '1 microsecond' AS decided_at, facts->>'via' AS via,
    answer->>'toolName' AS tool_name, answer->>'toolCallId' AS tool_call_id, answer->>'status' AS status,
    (answer->>'approved')::boolean AS approved, (answer->>'edited')::boolean AS edited,
    coalesce(ended->'outcomes'->>(number::int - 1), answer->>'outcome') AS outcome,
    detail->'answers'->(number::int - 1)->>'arguments' AS arguments,
    detail->'answers'->(number::int - 1)->'payload' AS payload, facts
  FROM batches CROSS JOIN jsonb_array_elements(facts->'answers') WITH ORDINALITY answers (answer, number);
"""

CREATE = _TABLES + _FUNCTIONS + _DECISIONS
VERSION = "SELECT version FROM {schema}.format"

GET = "SELECT key, value FROM {schema}.records WHERE key = ANY($1::text[]::bytea[]) AND expires > now()"
WRITE = """
SELECT {schema}.write(
  $1::text[]::bytea[], $2, $3::text[]::bytea[], $4::text[]::float8[], $5::text[]::bytea[], $6::text[]::bytea[]
)
"""
COMMIT = f"""
WITH written (ok) AS ({WRITE}),
changed AS (
  SELECT index, substr(member, 1, 512) AS head, sha256(member) AS digest, member, ttl
  FROM written, unnest($7::text[]::bytea[], $8::text[]::bytea[], $9::text[]::float8[]) m (index, member, ttl) WHERE ok
),
listed AS (
  INSERT INTO {{schema}}.members
  SELECT index, head, digest, member, now() + make_interval(secs => ttl) FROM changed WHERE ttl IS NOT NULL
  ON CONFLICT (index, head, digest) DO UPDATE SET expires = excluded.expires
),
gone AS (
  DELETE FROM {{schema}}.members m USING changed c
  WHERE c.ttl IS NULL AND (m.index, m.head, m.digest) = (c.index, c.head, c.digest)
)
SELECT ok FROM written
"""

APPEND = "SELECT {schema}.append($1, $2, $3, $4, $5)"
READ = """
SELECT position, value FROM {schema}.entries
WHERE log = $1 AND position > $2 AND EXISTS (SELECT FROM {schema}.logs WHERE key = $1 AND expires > now())
ORDER BY position LIMIT $3
"""
# The row stays, since it says whether a reader is waiting.
DROP = """
WITH ended AS (UPDATE {schema}.logs SET expires = '-infinity' WHERE key = $1 RETURNING key)
DELETE FROM {schema}.entries WHERE log = (SELECT key FROM ended)
"""
LAST_POSITIONS = "SELECT key, last FROM {schema}.logs WHERE key = ANY($1::text[]::bytea[]) AND expires > now()"
# The row's lock orders this with an append: either its position is returned here, or it notifies.
WATCH = """
INSERT INTO {schema}.logs AS log
SELECT key, 0, '-infinity', now() + make_interval(secs => $2) FROM unnest($1::text[]::bytea[]) key ORDER BY key
ON CONFLICT (key) DO UPDATE SET watched_until = excluded.watched_until
RETURNING key, CASE WHEN expires > now() THEN last ELSE 0 END, set_config('synchronous_commit', 'off', true)
"""

INDEX = """
INSERT INTO {schema}.members VALUES ($1, substr($2::bytea, 1, 512), sha256($2), $2, now() + make_interval(secs => $3))
ON CONFLICT (index, head, digest) DO UPDATE SET expires = excluded.expires
"""
UNINDEX = """
DELETE FROM {schema}.members USING unnest($2::text[]::bytea[]) gone
WHERE index = $1 AND head = substr(gone, 1, 512) AND digest = sha256(gone)
"""
MEMBERS = """
SELECT member FROM {schema}.members
WHERE index = $1 AND head >= substr($2::bytea, 1, 512) AND member > $2 AND expires > now()
ORDER BY head, member LIMIT $3
"""

PURGES = tuple(
    f"DELETE FROM {{schema}}.{table} WHERE ctid = ANY(ARRAY("
    f"SELECT ctid FROM {{schema}}.{table} WHERE {expired} LIMIT {step} FOR UPDATE SKIP LOCKED)) RETURNING 1"
    for table, expired, step in [
        ("records", "expires <= now()", 1000),
        ("members", "expires <= now()", 1000),
        ("logs", "expires <= now() AND watched_until <= now()", 20),
    ]
)
