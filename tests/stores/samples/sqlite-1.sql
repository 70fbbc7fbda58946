-- A store in format 1. Every release must read it, so never edit it: add a file for a new format.
PRAGMA application_id = 1634170217;
PRAGMA user_version = 1;
CREATE TABLE records (key BLOB PRIMARY KEY, expires REAL NOT NULL, value BLOB NOT NULL);
CREATE INDEX records_expiry ON records (expires);
CREATE TABLE logs (name BLOB PRIMARY KEY, last INTEGER NOT NULL, expires REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX logs_expiry ON logs (expires);
CREATE TABLE entries (log BLOB NOT NULL, position INTEGER NOT NULL, value BLOB NOT NULL, UNIQUE (log, position));
CREATE TABLE members (name BLOB, member BLOB, expires REAL NOT NULL, PRIMARY KEY (name, member)) WITHOUT ROWID;
CREATE INDEX members_expiry ON members (expires);
INSERT INTO records VALUES (CAST('claim' AS BLOB), 9e9, CAST('held' AS BLOB));
INSERT INTO logs VALUES (CAST('run' AS BLOB), 7, 9e9);
INSERT INTO entries VALUES (CAST('run' AS BLOB), 7, CAST('event' AS BLOB));
INSERT INTO members VALUES (CAST('inbox' AS BLOB), CAST('pause' AS BLOB), 9e9);
