-- Made with `pg_dump --no-owner --no-privileges --inserts`.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'SQL_ASCII';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.mortise_index_put(in_index text, in_record text, in_due timestamp with time zone, in_limit bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    old_size bigint;
BEGIN
    INSERT INTO mortise_indexes AS i VALUES (in_index, 0)
        ON CONFLICT (name) DO UPDATE SET size = i.size RETURNING size INTO old_size;
    UPDATE mortise_entries SET due = in_due WHERE index = in_index AND record = in_record;
    IF FOUND THEN
        RETURN true;
    ELSIF old_size >= in_limit THEN
        DELETE FROM mortise_indexes WHERE name = in_index AND size = 0;
        RETURN false;
    END IF;
    INSERT INTO mortise_entries VALUES (in_index, in_record, in_due);
    UPDATE mortise_indexes SET size = size + 1 WHERE name = in_index;
    RETURN true;
END $$;

CREATE FUNCTION public.mortise_index_remove(in_index text, in_record text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM mortise_indexes WHERE name = in_index FOR UPDATE;
    DELETE FROM mortise_entries WHERE index = in_index AND record = in_record;
    IF FOUND THEN
        UPDATE mortise_indexes SET size = size - 1 WHERE name = in_index;
        DELETE FROM mortise_indexes WHERE name = in_index AND size = 0;
    END IF;
END $$;

CREATE FUNCTION public.mortise_sweep(batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    records bigint;
    entries bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('mortise_sweep')) THEN
        RETURN false;
    END IF;
    DELETE FROM mortise_records WHERE name IN (
        SELECT name FROM mortise_records WHERE expires <= now() LIMIT batch FOR UPDATE SKIP LOCKED
    );
    GET DIAGNOSTICS records = ROW_COUNT;
    SELECT count(*) INTO entries FROM (
        SELECT mortise_index_remove(index, record) FROM (
            SELECT index, record FROM mortise_entries
            WHERE due <= now() AND NOT EXISTS (SELECT FROM mortise_records WHERE name = record)
            LIMIT batch
        ) AS stale
    ) AS removed;
    RETURN records = batch OR entries = batch;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.mortise_entries (
    index text NOT NULL COLLATE pg_catalog."C",
    record text NOT NULL COLLATE pg_catalog."C",
    due timestamp with time zone NOT NULL
);

CREATE TABLE public.mortise_indexes (
    name text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL
);

CREATE TABLE public.mortise_records (
    name text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL,
    expires timestamp with time zone NOT NULL
);

CREATE UNLOGGED TABLE public.mortise_run (
    one boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    CONSTRAINT mortise_run_one_check CHECK (one)
);

CREATE TABLE public.mortise_schema (
    version integer NOT NULL
);

INSERT INTO public.mortise_entries VALUES ('test:quota:sessions', 'test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '2326-10-16 14:01:32.308072+00');
INSERT INTO public.mortise_entries VALUES ('test:quota:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc', 'test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '2326-10-16 14:01:32.309366+00');
INSERT INTO public.mortise_entries VALUES ('test:quota:sessions', 'test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:two', '2326-10-16 14:01:32.318573+00');
INSERT INTO public.mortise_entries VALUES ('test:quota:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc', 'test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:two', '2326-10-16 14:01:32.31921+00');
INSERT INTO public.mortise_entries VALUES ('test:agenda:2', 'test:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '2020-01-01 00:00:00+00');
INSERT INTO public.mortise_entries VALUES ('test:quota:tasks', 'test:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '2326-10-16 14:01:32.325905+00');
INSERT INTO public.mortise_entries VALUES ('test:quota:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc', 'test:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '2326-10-16 14:01:32.330303+00');

INSERT INTO public.mortise_indexes VALUES ('test:quota:sessions', 2);
INSERT INTO public.mortise_indexes VALUES ('test:quota:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc', 2);
INSERT INTO public.mortise_indexes VALUES ('test:agenda:2', 1);
INSERT INTO public.mortise_indexes VALUES ('test:quota:tasks', 1);
INSERT INTO public.mortise_indexes VALUES ('test:quota:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc', 1);

INSERT INTO public.mortise_records VALUES ('test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '\x76313a31', '2326-10-16 14:01:32.314373+00');
INSERT INTO public.mortise_records VALUES ('test:sessions:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:two', '\x76313a32', '2326-10-16 14:01:32.319778+00');
INSERT INTO public.mortise_records VALUES ('test:tasks:Lylja3mCv9oGfpbl6ZIm2HLyc0Hz8UsXVVX5aAST2dc:one', '\x76323a37', '2326-10-16 14:01:32.33096+00');

INSERT INTO public.mortise_schema VALUES (1);

ALTER TABLE ONLY public.mortise_entries
    ADD CONSTRAINT mortise_entries_pkey PRIMARY KEY (index, record);

ALTER TABLE ONLY public.mortise_indexes
    ADD CONSTRAINT mortise_indexes_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.mortise_records
    ADD CONSTRAINT mortise_records_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.mortise_run
    ADD CONSTRAINT mortise_run_pkey PRIMARY KEY (one);

CREATE INDEX mortise_entries_due_idx ON public.mortise_entries USING btree (due);

CREATE INDEX mortise_entries_index_due_idx ON public.mortise_entries USING btree (index, due);

CREATE INDEX mortise_records_expires_idx ON public.mortise_records USING btree (expires);
