"""WordNet and other thesauri: look-ups, tables, synonym recall and retrofitting. Needs no JVM."""
