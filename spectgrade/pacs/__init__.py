"""Results as DICOM objects, and a node that receives scans and sends those."""
