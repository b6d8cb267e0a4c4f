"""What the JSON API and the pages both use: access, parameters, paging, and the files of jobs."""
