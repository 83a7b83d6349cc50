-- The columns of the figures that lib/runs/run_fields.def has gained. docs/runs.md explains them.
ALTER TABLE runs ADD COLUMN outcome TEXT;
ALTER TABLE runs ADD COLUMN claimed INTEGER;
ALTER TABLE runs ADD COLUMN within_scope INTEGER;
ALTER TABLE runs ADD COLUMN limits TEXT;
ALTER TABLE runs ADD COLUMN processes INTEGER;
ALTER TABLE runs ADD COLUMN energy_total_j REAL;
ALTER TABLE runs ADD COLUMN node_totals TEXT;  -- JSON: {NAME: {value, covered_s}}
ALTER TABLE runs ADD COLUMN held_node_s REAL;
