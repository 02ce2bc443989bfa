CREATE TABLE orders (id int PRIMARY KEY, ms int DEFAULT 0);
INSERT INTO orders VALUES (1, 10), (2, 20), (3, 30);
CREATE TABLE notes (note text);
CREATE SCHEMA app;
CREATE TABLE app.keys (id serial, secret text);
CREATE VIEW app.recent AS SELECT * FROM orders;
CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders';
CREATE FUNCTION unlock() RETURNS text LANGUAGE sql AS $$SELECT set_config('default_transaction_read_only', 'off', false)$$;
SELECT lo_from_bytea(77, 'large');
